"""Colormap tables made from the user's own colours."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ...core.srgb import linear_to_srgb
from ...core.viewer_config import Vector

RAMP_COLORMAP = "ramp"
RAMP_POSITIONS = np.linspace(0, 1, 256)


def _quantize_colors(colors: NDArray[np.floating]) -> NDArray[np.uint8]:
    table = np.rint(255 * colors.clip(0, 1)).astype(np.uint8)
    table.flags.writeable = False
    return table


@lru_cache(maxsize=64)
def get_ramp_table(samples: bytes, is_encoded: bool) -> NDArray[np.uint8]:
    """Return the table of float32 linear RGB `samples`; sRGB-encoded, as a volume's are, or not."""
    colors = np.frombuffer(samples, np.float32).reshape(-1, 3)
    return _quantize_colors(linear_to_srgb(colors) if is_encoded else colors)


@lru_cache(maxsize=64)
def get_channel_table(color: Vector) -> NDArray[np.uint8]:
    """Return a volume's table from black to a linear `color`."""
    return _quantize_colors(np.outer(RAMP_POSITIONS, linear_to_srgb(np.array(color))))
