"""Converting a depsgraph to the renderer's draw items."""
