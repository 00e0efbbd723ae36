"""Zarr arrays to numpy: metadata, chunks and Luxar's encodings."""
