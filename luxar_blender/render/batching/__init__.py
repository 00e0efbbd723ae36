"""From draw items to sorted batches."""
