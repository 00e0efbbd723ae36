"""Overrides for the next render.

Blender constructs render engines itself, possibly on another thread, so they take no arguments.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ...render.inputs.frame import View
from ..rendering.final import SetFrameCallback

type RenderCallback = Callable[[Any, SetFrameCallback], None]
"""Receives the render depsgraph and a function that sets its frame."""


@dataclass
class RenderOverrides:
    view: View | None = None
    """Replaces the camera during a preview."""
    callback: RenderCallback | None = None
    """Runs instead of the render."""

    @contextmanager
    def use_callback(self, callback: RenderCallback) -> Iterator[None]:
        previous, self.callback = self.callback, callback
        try:
            yield
        finally:
            self.callback = previous


render_overrides = RenderOverrides()
