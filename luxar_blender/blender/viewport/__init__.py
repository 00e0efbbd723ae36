"""Luxar data in the 3D viewports."""
