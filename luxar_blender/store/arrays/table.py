"""The output buffer of a read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .encodings import Columns


class ReadBuffer:
    """Decoded values and their ranges. Valid only after the `ReadPlan` has been executed."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.values = values
        """(rows, columns)"""
        self.full_scale: int | None = None
        """For integer colours, the value that represents 1.0."""
        self._batch_ranges: list[tuple[Columns, Any, Any]] = []

    def write_rows(self, values: NDArray[Any], rows: slice, columns: Columns) -> None:
        """Write `values` to the given `rows` and `columns`."""
        if self.values.dtype.kind == "f" and values.dtype != self.values.dtype:
            with np.errstate(all="ignore"):
                values = values.astype(self.values.dtype)
        self.values[rows, columns] = values
        if self.values.dtype != np.uint8:  # uint8 is always valid; its range is never queried
            self._batch_ranges.append((columns, values.min(axis=0), values.max(axis=0)))

    def get_column_ranges(self) -> NDArray[np.float64]:
        """(2, columns): the minima and maxima, with NaN propagated; zeros if unwritten."""
        ranges = np.empty((2, self.values.shape[1]))
        ranges[0], ranges[1] = np.inf, -np.inf
        for columns, low, high in self._batch_ranges:
            ranges[0, columns] = np.minimum(ranges[0, columns], low)
            ranges[1, columns] = np.maximum(ranges[1, columns], high)
        ranges[:, ranges[0] > ranges[1]] = 0
        return ranges

    def get_value_range(self) -> tuple[float, float]:
        """Return the minimum and maximum over all columns."""
        written = [extremum for _, *extrema in self._batch_ranges for extremum in extrema]
        all_extrema = np.concatenate(written or [0], axis=None)
        return all_extrema.min(), all_extrema.max()


class PlaneBuffer(ReadBuffer):
    """An output whose columns are separate arrays. It records no ranges."""

    def __init__(self, planes: Sequence[NDArray[Any]], full_scale: int) -> None:
        """Values are divided by `full_scale` as they are written."""
        super().__init__(np.empty((0, len(planes))))
        self._planes, self._full_scale = planes, full_scale

    def write_rows(self, values: NDArray[Any], rows: slice, columns: Columns) -> None:
        """Write `values` to the given `rows` and `columns`."""
        indices = np.arange(len(self._planes))[columns].ravel().tolist()
        with np.errstate(all="ignore"):
            for index, column in zip(indices, np.atleast_2d(values.T), strict=True):
                scaled = column if self._full_scale == 1 else column / self._full_scale
                self._planes[index][rows] = scaled
