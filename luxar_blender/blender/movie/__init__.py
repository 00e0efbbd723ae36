"""Renders a frame range to files, with concurrent loading, rendering and encoding."""
