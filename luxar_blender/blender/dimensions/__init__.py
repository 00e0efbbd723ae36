"""The dimensions of a scene: slice positions, displayed axes and animation."""
