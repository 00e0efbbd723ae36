"""Luxar stores to plain data. Uses numpy and zarr; neither bpy nor gpu."""
