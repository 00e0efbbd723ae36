"""Divides a slice of points or splats into parts that are read separately."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from ....core.thread_pools import ReadProgress
from ...model.slabs import Slab
from ...model.source import QueryPart
from .selection import get_slab_index, thicken_planes
from .sub_lod import SubLod


class CandidateRows:
    """The rows of a sub-LOD that its index does not exclude from a slice."""

    def __init__(self, sub_lod: SubLod, slabs: Sequence[Slab], progress: ReadProgress) -> None:
        self._row_count, slabs = sub_lod.vertex_count, thicken_planes(sub_lod, slabs)
        self.count, self._block_size = self._row_count, 1
        self._blocks: NDArray[np.intp] | None = None
        if index := get_slab_index(sub_lod, slabs, progress):
            overlapping = index.classify_blocks(slabs)[0]
            self._blocks, self._block_size = np.flatnonzero(overlapping), index.block_size
            padding = int(overlapping[-1]) * (-self._row_count % index.block_size)
            self.count = len(self._blocks) * index.block_size - padding

    def get_window(self, start: int, stop: int) -> tuple[range, int]:
        """Return the stored rows that span candidates `start` to `stop`, and their number.

        Both ends are clamped, and rounded up to whole blocks of the index.
        """
        first, last = (
            -(-min(max(end, 0), self.count) // self._block_size) for end in (start, stop)
        )
        if first == last:
            return range(0), 0
        if self._blocks is None:
            return range(first, last), last - first
        size, blocks = self._block_size, self._blocks
        rows = range(self._row_count)[
            int(blocks[first]) * size : (int(blocks[last - 1]) + 1) * size
        ]
        return rows, min(last * size, self.count) - first * size


def find_windows(candidates: Sequence[CandidateRows], part: QueryPart) -> list[tuple[range, int]]:
    """Return `get_window` of each sub-LOD for `part`."""
    *offsets, total = accumulate((rows.count for rows in candidates), initial=0)
    start, stop = (total * (part.part_index + end) // part.part_count for end in (0, 1))
    return [
        rows.get_window(start - offset, stop - offset)
        for rows, offset in zip(candidates, offsets, strict=True)
    ]
