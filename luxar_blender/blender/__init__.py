"""The add-on: properties, import, panels, viewport and render engine."""
