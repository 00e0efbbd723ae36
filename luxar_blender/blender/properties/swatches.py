"""Icons that show colormaps."""

import zlib
from typing import Any

import bpy.utils.previews
import numpy as np
from numpy.typing import NDArray

ICON_SIZE = 32

_previews: Any = None


def get_icon_id(table: NDArray[np.uint8]) -> int:
    """Return the `icon_value` of a table of 256 colours."""
    key = str(zlib.crc32(table))
    if key not in _previews:
        pixels = np.full((ICON_SIZE, ICON_SIZE, 4), 255, np.uint8)
        pixels[..., :3] = table[np.linspace(0, 255, ICON_SIZE).astype(int)]
        preview = _previews.new(key)
        preview.icon_size = ICON_SIZE, ICON_SIZE
        preview.icon_pixels.foreach_set(pixels.view("i4").ravel())
    return _previews[key].icon_id


def register() -> None:
    global _previews
    _previews = bpy.utils.previews.new()


def unregister() -> None:
    bpy.utils.previews.remove(_previews)
