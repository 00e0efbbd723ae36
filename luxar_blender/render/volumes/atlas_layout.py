"""Chooses the brick size and the atlas dimensions for a level and a memory limit."""

from functools import cache, lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from .bricks import BrickGrid

_BRICK_SIDES = (128, 64, 32, 16)
"""Large bricks cost the least Python. Smaller ones serve a level that must be streamed."""
_MIN_STREAMING_SLOTS = 32
"""With fewer, the passes of a streamed level would share most of their bricks."""
_MAX_SIDE = 2048
"""The smallest limit on 3D textures among supported devices. Blender does not report it."""
_MAX_ATLAS_BYTES = (1 << 31) - 1
_MAX_SLOTS_PER_AXIS = 256
"""A page holds each coordinate of a slot in eight bits."""
_CELL_OVERHEAD = 1.01


class AtlasLayout(NamedTuple):
    size: tuple[int, ...]
    slot_counts: tuple[int, ...]
    byte_count: int

    @property
    def capacity(self) -> int:
        return prod(self.slot_counts)


@lru_cache(maxsize=256)
def plan_bricks(
    level_shape: tuple[int, ...], max_brick_shape: tuple[int, ...], texel_bytes: int, max_bytes: int
) -> tuple[BrickGrid, int]:
    """Return a level's bricks, and how many of them an atlas of `max_bytes` can hold."""
    for side in _BRICK_SIDES:
        grid = BrickGrid.build(level_shape, side, max_brick_shape)
        capacity = plan_atlas(grid, texel_bytes, grid.brick_count, max_bytes).capacity
        if capacity >= min(grid.brick_count, _MIN_STREAMING_SLOTS):
            break
    return grid, capacity


@lru_cache(maxsize=256)
def plan_atlas(grid: BrickGrid, texel_bytes: int, slot_count: int, max_bytes: int) -> AtlasLayout:
    """Return the smallest atlas with `slot_count` slots, or else the fullest within `max_bytes`."""
    options = [np.array([*_list_sides(side).items()]).T for side in grid.slot_shape]
    capacities, texel_counts = (prod(np.ix_(*rows)) for rows in zip(*options, strict=True))
    byte_counts = np.asarray(texel_counts * (texel_bytes * _CELL_OVERHEAD))
    usable = np.where(byte_counts <= min(max_bytes, _MAX_ATLAS_BYTES), capacities, 0).clip(
        max=slot_count
    )
    if not usable.any():
        return AtlasLayout((0, 0, 0), (0, 0, 0), 0)
    best = np.unravel_index(
        np.where(usable == usable.max(), byte_counts, np.inf).argmin(), usable.shape
    )
    counts, size = zip(
        *(option[:, i].tolist() for option, i in zip(options, best, strict=True)), strict=True
    )
    return AtlasLayout(size, counts, int(byte_counts[best]))


@cache
def _list_sides(slot_side: int) -> dict[int, int]:
    """Map slot counts along an axis to texture sides of the form 2^i + 2^j.

    For those, dividing a coordinate by the side and multiplying it back is exact (Kahan), so a
    sample has the same value in any slot of any atlas.
    """
    powers = [1 << exponent for exponent in range(_MAX_SIDE.bit_length())]
    sides = sorted({a + b for a in powers for b in powers if slot_side <= a + b <= _MAX_SIDE})
    return {min(side // slot_side, _MAX_SLOTS_PER_AXIS): side for side in reversed(sides)}
