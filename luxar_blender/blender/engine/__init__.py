"""The Luxar render engine."""
