"""The initial colours and windows of channels and labels."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from ...core import colormaps
from ...core.volume import LABEL_CODE_COUNT, Volume, get_label_codes
from ..model.nodes import Interval
from .image import ChannelInfo

_CHANNEL_COLORMAPS = ("green", "magenta", "cyan", "yellow", "red", "blue", "orange", "bop_purple")
_RGBA_COLORS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "alpha": (255,) * 3}
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_WINDOW_VOXELS, _WINDOW_BLOCK_COUNT, _WINDOW_SAMPLE_COUNT = 1 << 24, 16, 20_000
_LOW_PERCENTILE, _HIGH_PERCENTILE = 0.1, 99.9


def build_ramp(color: Sequence[int] | NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the colormap table from black to an 8-bit RGB colour."""
    return np.rint(np.arange(256)[:, None] / 255 * np.array(color)).astype(np.uint8)


def build_rgba_channels(window: Interval | None) -> tuple[ChannelInfo, ...]:
    """Return the channels of a colour image. Alpha is hidden."""
    return tuple(
        ChannelInfo(name, build_ramp(color), window, visible=name != "alpha")
        for name, color in _RGBA_COLORS.items()
    )


def get_default_table(channel_index: int, channel_count: int) -> NDArray[np.uint8]:
    """Return grey for a single channel, and otherwise a distinct colour."""
    if channel_count == 1:
        return colormaps.get_colormap_table("gray")
    if channel_index < len(_CHANNEL_COLORMAPS):
        return colormaps.get_colormap_table(_CHANNEL_COLORMAPS[channel_index])
    return build_ramp(_generate_colors(np.array([channel_index]))[0])


def find_colormap_name(table: NDArray[np.uint8]) -> str:
    """Return the name of the channel colormap that equals `table`, or "custom"."""
    names = ("gray", *_CHANNEL_COLORMAPS)
    return next((n for n in names if (colormaps.get_colormap_table(n) == table).all()), "custom")


def build_label_colors(authored: Mapping[int, Sequence[int]]) -> NDArray[np.uint8]:
    """Return `Volume.label_colors`. One `authored` colour for all labels is a placeholder."""
    colors = _generate_colors(np.arange(LABEL_CODE_COUNT))
    if len(authored) == 1 or len({*map(tuple, authored.values())}) > 1:
        colors[get_label_codes(np.array([*authored]))] = [*authored.values()]
    return colors


def _generate_colors(indices: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Return bright colours whose hues differ widely for nearby `indices`."""
    hues = colormaps.get_colormap_table("phase")[(indices * _GOLDEN_RATIO % 1 * 255).astype(int)]
    saturations = 1 - 0.2 * (indices[:, None] % 3)
    return (255 - saturations * (255 - hues)).astype(np.uint8)


def estimate_window(volume: Volume) -> Interval:
    """Return a window for the maximum projection. Its ends are equal for a constant sample."""
    stored = [level for level in volume.levels if not level.is_preview]
    level = next((entry for entry in stored if prod(entry.shape) <= _WINDOW_VOXELS), stored[-1])
    blocks = level.sample_blocks(_WINDOW_BLOCK_COUNT, cached_only=False)
    samples = []
    for reduce in (np.fmin.reduce, np.fmax.reduce):
        planes = [reduce(block).ravel() for block in blocks]
        values = np.concatenate(planes).astype("f8")
        samples.append(values[np.isfinite(values)])
    minima, maxima = samples
    if not (len(minima) and len(maxima)):
        return 0.0, 0.0
    low = np.percentile(minima[:: len(minima) // _WINDOW_SAMPLE_COUNT | 1], _LOW_PERCENTILE)
    high = np.percentile(maxima[:: len(maxima) // _WINDOW_SAMPLE_COUNT | 1], _HIGH_PERCENTILE)
    return (float(low), float(high)) if low < high else (float(minima.min()), float(maxima.max()))
