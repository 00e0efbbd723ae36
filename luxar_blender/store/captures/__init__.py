"""Readers of 3D Gaussian Splatting (3DGS) captures and of PLY point clouds."""
