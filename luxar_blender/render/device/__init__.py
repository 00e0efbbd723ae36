"""Shader programs, textures, sorting and device profiles."""
