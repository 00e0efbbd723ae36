"""Nodes with `material="physical"`, whose objects are Blender meshes that Blender shades."""
