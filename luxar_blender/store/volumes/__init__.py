"""Image stacks as scene sources: OME-Zarr, plain zarr arrays and TIFF."""
