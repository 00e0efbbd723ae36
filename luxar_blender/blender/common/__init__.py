"""Utilities for Blender's API."""
