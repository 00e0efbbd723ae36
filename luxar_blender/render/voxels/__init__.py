"""Sums Gaussians and volumes into voxel grids on the GPU, for other render engines."""
