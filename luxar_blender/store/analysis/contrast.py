"""Statistics of the values that contrast applies to: histogram, percentiles and background."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...core.geometry import Geometry, Mesh
from ...core.srgb import srgb_to_linear
from ...core.volume import Volume
from ..model.colors import as_floats
from ..model.dimensions import Dimension, Slice
from ..model.nodes import Interval
from .shading import get_colormap_scalars, take_rows

type DoubleArray = NDArray[np.float64]

CONTRAST_SAMPLE_COUNT = 200_000
"""With this many samples a percentile's error is about 0.1, and far less near 0 and 100."""
MAX_SAMPLED_SLICES = 128


@dataclass(frozen=True, eq=False)
class ValueSample:
    """Values in ascending order, each weighted by the number of elements that it represents."""

    values: DoubleArray
    weights: DoubleArray

    @classmethod
    def from_geometry(
        cls, geometry: Geometry, is_mapped: bool, size: int = CONTRAST_SAMPLE_COUNT
    ) -> Self:
        """Sample the colormap's scalars or, without a colormap, each colour's maximum channel."""
        if isinstance(geometry, Volume):
            return cls.from_volume(geometry, size)
        count = geometry.vertex_count
        generator = np.random.default_rng(0)
        rows = np.arange(count) if count <= size else generator.integers(count, size=size)
        geometry, rows = geometry.gather(rows)
        if is_mapped and (scalars := get_colormap_scalars(geometry)) is not None:
            values = take_rows(scalars, rows)
        elif isinstance(geometry, Mesh) and geometry.texture:
            texels = geometry.texture.pixels.reshape(-1, 4)
            values = texels[generator.integers(len(texels), size=len(rows)), :3].max(axis=1)
            values = srgb_to_linear(values) if geometry.texture.srgb else values
        else:
            values = np.maximum.reduce([*as_floats(take_rows(geometry.colors, rows)).T[:3]])
        return cls(np.sort(values).astype("f8"), np.full(len(rows), count / max(len(rows), 1)))

    @classmethod
    def from_volume(cls, volume: Volume, size: int, cached_only: bool = False) -> Self:
        values = np.sort(volume.sample_values(size, cached_only)).astype("f8")
        return cls(values, np.full(len(values), volume.count / max(len(values), 1)))

    @classmethod
    def merge_samples(cls, samples: Iterable[Self]) -> Self:
        all_samples = [cls(np.zeros(0), np.zeros(0)), *samples]
        values = np.concatenate([sample.values for sample in all_samples])
        order = values.argsort(kind="stable")  # merges sorted runs in linear time
        return cls(values[order], np.concatenate([sample.weights for sample in all_samples])[order])

    def compute_percentiles(self, percents: Iterable[float]) -> DoubleArray:
        cumulative_weights = np.cumsum(self.weights)
        thresholds = np.array([*percents]) / 100 * cumulative_weights[-1]
        return self.values[np.searchsorted(cumulative_weights, thresholds)]

    def compute_histogram(self, bin_count: int, value_range: Interval) -> DoubleArray:
        """Return element counts in equal bins. Values outside `value_range` are clamped to it."""
        clamped = self.values.clip(*value_range)
        return np.histogram(clamped, bin_count, value_range, weights=self.weights)[0]

    def estimate_background_threshold(self) -> float:
        """Estimate the value below which elements are background.

        The background is the densest mode in the darker half. Its lower tail is free of signal
        and gives its standard deviation; the threshold is 2.5 deviations above the mode.
        """
        quantiles = self.compute_percentiles(np.linspace(0, 100, 1001))
        widths = quantiles[200:700] - quantiles[:500]  # of 20% windows starting in the darker half
        mode_index = int(widths.argmin()) + 100
        mode, top = quantiles[mode_index], quantiles[999]
        threshold = mode + 2.5 * 1.4826 * (mode - quantiles[mode_index // 2])
        is_distinct = widths.min() < 0.1 * (top - quantiles[1]) and threshold < (mode + top) / 2
        return float(threshold if is_distinct else quantiles[10])


def sample_hidden_slices(dimensions: tuple[Dimension, ...], data_slice: Slice) -> list[Slice]:
    """Return the slices along every hidden dimension that has no categories, such as time.

    Categorical dimensions stay fixed. A large number of slices is subsampled evenly.
    """
    varying_columns = [column for column in data_slice.hidden if not dimensions[column].categories]
    max_count = max(int(MAX_SAMPLED_SLICES ** (1 / max(len(varying_columns), 1))), 2)
    positions = [[value] for value in data_slice.position]
    for column in varying_columns:
        dimension = dimensions[column]
        count = min(dimension.step_count, max_count) if dimension.discrete else min(32, max_count)
        positions[column] = [*map(dimension.snap_position, np.linspace(*dimension.range, count))]
    return [replace(data_slice, position=position) for position in product(*positions)]
