"""Caching, prefetching and level-of-detail selection."""
