"""Geometry and mesh textures that are resident on the GPU."""
