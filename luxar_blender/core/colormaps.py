"""Luxar's built-in colormaps, as tables of 256 RGB bytes."""

import json
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_RAMPS = {
    "gray": (255, 255, 255),
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "cyan": (0, 255, 255),
    "magenta": (255, 0, 255),
    "yellow": (255, 255, 0),
    "orange": (255, 165, 0),
    "bop_blue": (0, 38, 255),
    "bop_orange": (255, 128, 0),
    "bop_purple": (153, 0, 255),
}
"""The end colours of the colormaps that are linear ramps from black."""
_SAMPLED_NAMES = "viridis", "inferno", "plasma", "turbo", "RdBu", "coolwarm"
"""Maps in colormaps.json, which credits their authors."""

COLORMAP_NAMES = (*_RAMPS, "fire", "ice", "phase", *_SAMPLED_NAMES)


@cache
def get_colormap_table(name: str) -> NDArray[np.uint8]:
    """Return the cached, read-only (256, 3) lookup table of a colormap in `COLORMAP_NAMES`."""
    t = np.arange(256)[:, None] / 255
    colors: NDArray[np.number]
    if name in _RAMPS:
        colors = np.rint(t * _RAMPS[name])
    elif name in ("fire", "ice"):
        starts = (0, 0.33, 0.67) if name == "fire" else (0.67, 0.33, 0)
        colors = np.rint(255 * np.clip(3 * (t - starts), 0, 1))
    elif name == "phase":
        colors = np.floor(255 * np.clip(np.abs((6 * t + (0, 4, 2)) % 6 - 3) - 1, 0, 1))
    else:
        maps = json.loads(Path(__file__).with_suffix(".json").read_bytes())["maps"]
        colors = np.frombuffer(bytes.fromhex(maps[name]["rgb"]), np.uint8).reshape(256, 3)
    result = colors.astype(np.uint8)
    result.flags.writeable = False
    return result
