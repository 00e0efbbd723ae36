"""The initial sizes, colours and brightness of a table's elements."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.colormaps import get_colormap_table
from .table import Column

_SAMPLE_COUNT = 1 << 20
_GRID_SIZE = 512
"""A cell is about as large as the smallest splat that a 1080-row image draws."""
_HIGHLIGHT_PERCENTILE = 99
_HUE_STEP = 157
"""Of 256: near the golden ratio, so that consecutive tracks have distant hues."""
_UNTRACKED_COLOR = 96


def sample_rows[T: np.generic](values: NDArray[T]) -> NDArray[T]:
    return values[:: max(len(values) // _SAMPLE_COUNT, 1)]


def compute_track_colors(tracks: NDArray[np.int32]) -> NDArray[np.uint8]:
    # Lifted, because pure blue is hard to see on black.
    palette = (get_colormap_table("phase") * 0.92 + 20).astype(np.uint8)
    colors = palette[tracks.astype(np.uint8) * np.uint8(_HUE_STEP)]
    colors[tracks < 0] = _UNTRACKED_COLOR
    return colors


def estimate_marker_radius(extents: NDArray[np.float64], count: float) -> float:
    """Return a radius at which `count` points in a box are visible but seldom overlap."""
    size = float(extents.max()) or 1.0
    return size * min(1 / 120, 0.15 / math.sqrt(max(count, 1)))


def estimate_highlight(x: Column, y: Column, sigma: float) -> float:
    """Return the brightness of the densest parts of a sum of Gaussians of peak 1, seen along z."""
    x_sample, y_sample = sample_rows(x), sample_rows(y)
    spot_area = math.tau * sigma**2
    cell_size = max(float(max(np.ptp(x_sample), np.ptp(y_sample))) / _GRID_SIZE, spot_area**0.5)
    column, row = (((v - v.min()) / cell_size).astype(np.int64) for v in (x_sample, y_sample))
    counts = np.bincount(row * (_GRID_SIZE + 1) + column)
    highlight = float(np.percentile(counts[counts > 0], _HIGHLIGHT_PERCENTILE))
    return highlight * len(x) / len(x_sample) * spot_area / cell_size**2


def measure_range(values: NDArray[Any]) -> tuple[float, float] | None:
    """Return the minimum and maximum, ignoring NaN; None if there is no other value."""
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    return None if math.isnan(low) else (low, high)
