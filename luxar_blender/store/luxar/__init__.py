"""The reader of Luxar's zarr format."""
