"""Adaptive quality for interactive viewports."""
