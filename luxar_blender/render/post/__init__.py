"""Post-processing of HDR images, independent of how they were rasterised."""
