"""Divides elements that need one depth order into slabs that can each be sorted on the GPU.

The CPU computes the sort keys of shaders/scene/lib/dispatch.glsl, and a slab is a range of keys.
Drawing the slabs in turn then gives the order of a single sort.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.blocks import Block, PackedBlock, map_ahead
from ..resources.block_stream import BlockLoader
from .batch_layout import DEPTH_BITS

_KEY_COUNT = 1 << DEPTH_BITS


@dataclass(frozen=True, eq=False)
class KeyedBlock:
    """A block whose elements have the keys `slope @ position + intercept`."""

    block: Block
    slope: NDArray[np.float64]
    intercept: float
    item_index: int

    def compute_keys(self, loaded: PackedBlock) -> NDArray[np.uint16]:
        keys = np.full(loaded.count, self.intercept)
        for column, slope in zip(loaded.columns["positions"], self.slope, strict=True):
            keys += slope * column.decode(loaded.get_codes(column))
        return keys.clip(0, _KEY_COUNT - 1).astype(np.uint16)

    def count_keys(self) -> NDArray[np.intp]:
        loaded = self.block.load()
        keys = self.compute_keys(loaded) if loaded else np.empty(0, np.uint16)
        return np.bincount(keys, minlength=_KEY_COUNT)

    def load_keys(self, keys: range) -> PackedBlock | None:
        """Return the elements whose keys are in `keys`."""
        if (loaded := self.block.load()) is None:
            return None
        own_keys = self.compute_keys(loaded)
        return loaded.select(np.flatnonzero((own_keys >= keys[0]) & (own_keys <= keys[-1])))


class SlabPart(NamedTuple):
    """The elements of one item in one slab."""

    item_index: int
    element_count: int
    loaders: list[BlockLoader]


def get_key_function(
    depth_row: NDArray[np.float64], far: float, near: float
) -> tuple[NDArray[np.float64], float]:
    """Return the slope and intercept of the key, for depths `depth_row @ (x, y, z, 1)`."""
    scale = (_KEY_COUNT - 1) / (far - near) if far > near else 0.0
    return -scale * depth_row[:3], scale * (far - depth_row[3])


def _split_keys(histogram: NDArray[np.intp], limit: int) -> Iterator[range]:
    """Yield ranges of keys with at most `limit` elements each, or else with a single key."""
    ends, start = np.cumsum(histogram), 0
    while start < _KEY_COUNT:
        stop = int(ends.searchsorted(ends[start] - histogram[start] + limit, "right"))
        yield range(start, start := max(stop, start + 1))


def plan_slabs(
    blocks: Sequence[KeyedBlock], limit: int, is_interleaved: bool
) -> Iterator[list[SlabPart]]:
    """Yield slabs of about `limit` elements, from far to near. This reads each block once.

    If `is_interleaved`, the blocks may be of several items, and the GPU's keys have more bits.
    """
    histogram = np.zeros(_KEY_COUNT, np.intp)
    cumulative_counts = []  # of each block, from its first key to its last
    for counts in map_ahead(KeyedBlock.count_keys, blocks):
        histogram += counts
        first, last = np.flatnonzero(counts)[[0, -1]].tolist() if counts.any() else (0, 0)
        cumulative_counts.append(
            (first, np.cumulative_sum(counts[first : last + 1], dtype="u4", include_initial=True))
        )
    for keys in _split_keys(histogram, limit):
        parts: dict[int, SlabPart] = {}
        for block, (first, totals) in zip(blocks, cumulative_counts, strict=True):
            before, after = totals.take([keys.start - first, keys.stop - first], mode="clip")
            if not (count := int(after - before)):
                continue
            index = block.item_index
            # Equal keys are drawn in stored order, so such a slab can be cut between blocks.
            if not is_interleaved and parts and parts[index].element_count + count > limit:
                yield [parts.pop(index)]
            _, total, loaders = parts.get(index, SlabPart(index, 0, []))
            parts[index] = SlabPart(
                index, total + count, [*loaders, partial(block.load_keys, keys)]
            )
        if parts:
            yield [*parts.values()]
