"""Repeats a draw whose tile lists overflowed."""

from collections.abc import Callable

from ...errors import RenderError
from .rasterizer import SceneRasterizer

_MAX_ATTEMPTS = 8


def retry_on_overflow[T](rasterizer: SceneRasterizer, draw: Callable[[], T]) -> T:
    """Call `draw`, and call it again while the tile lists of `rasterizer` overflow."""
    for _ in range(_MAX_ATTEMPTS):
        result = draw()
        if rasterizer.check_capacity():
            return result
    raise RenderError(f"tile list capacity was exceeded in all {_MAX_ATTEMPTS} attempts")
