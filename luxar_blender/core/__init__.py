"""Data types and settings that depend on no file format, GPU or Blender."""
