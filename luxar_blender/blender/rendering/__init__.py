"""Final renders, their passes and their colour management."""
