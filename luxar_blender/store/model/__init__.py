"""Nodes, dimensions and appearance, independent of the file format."""
