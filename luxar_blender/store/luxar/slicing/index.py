"""Finding the rows of a slice from the bounds of blocks of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....core import limits
from ....core.blocks import Rows
from ...arrays.reading import compact_rows
from ...model.slabs import Slab


def compute_block_extremes(values: NDArray[np.float32], block_size: int) -> NDArray[np.float32]:
    """Return (2, blocks): the minimum and maximum of each block of rows; NaN if it has a NaN."""
    starts = np.arange(0, values.size, block_size * values.shape[1])
    reducers = np.minimum, np.maximum
    return np.array([reducer.reduceat(values.ravel(), starts) for reducer in reducers])


@dataclass(frozen=True)
class BlockIndex:
    """Bounds of consecutive blocks of rows."""

    extremes: Mapping[int, NDArray[np.float32]]
    """(2, blocks) for each column."""
    block_size: int
    row_count: int

    def classify_blocks(self, slabs: Sequence[Slab]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Return which blocks may have rows in the slabs, and which have only such rows."""
        overlapping = np.ones(-(-self.row_count // self.block_size), np.bool_)
        inside = overlapping.copy()
        for column, center, half in slabs:
            if column in self.extremes:
                low, high = self.extremes[column].astype(np.float64) - center
                # Bounds may predate quantising, which moves a value by up to 1e-5 of the range.
                tolerance = 0.0 if half else 1e-4 * np.fmax.reduce(np.abs(high - low), initial=0)
                radius = (half or 0.0) + tolerance
                overlapping &= ~((low > radius) | (high < -radius))
                if half:
                    inside &= (low >= -half) & (high <= half)
        return overlapping, overlapping & inside

    def get_rows(self, block_mask: NDArray[np.bool_], error_context: str) -> Rows:
        """Return the rows of the blocks in `block_mask`."""
        blocks = compact_rows(block_mask.nonzero()[0])
        if not len(blocks):
            return range(0)
        missing_row_count = int(block_mask[-1]) * (-self.row_count % self.block_size)
        row_count = len(blocks) * self.block_size - missing_row_count
        limits.check_limit(row_count, limits.MAX_SLICE_ROWS, "rows at once", error_context)
        if isinstance(blocks, range):
            return range(blocks.start * self.block_size, blocks.start * self.block_size + row_count)
        row_offsets = np.arange(min(self.block_size, row_count), dtype=np.uint32)
        return (blocks[:, None] * np.uint32(self.block_size) + row_offsets).ravel()[:row_count]
