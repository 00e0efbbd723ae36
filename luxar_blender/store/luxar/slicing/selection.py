"""Selects the stored rows that a slice contains."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from ....core.blocks import Rows, expand_rows
from ....core.thread_pools import ReadProgress
from ...arrays.reading import compact_rows, read_buffer
from ...model.slabs import Slab
from .index import BlockIndex
from .sub_lod import SubLod


def read_slab_offsets(
    sub_lod: SubLod, rows: Rows, slabs: Sequence[Slab], progress: ReadProgress
) -> NDArray[np.float32]:
    """Return (rows, slabs): each position's coordinate minus the centre of each slab."""
    table = read_buffer(sub_lod.positions, rows, [slab.column for slab in slabs], progress=progress)
    table.values -= np.array([slab.center for slab in slabs], np.float32)
    return table.values.repeat(len(rows), axis=0) if sub_lod.positions.is_uniform else table.values


def is_within_slabs(offsets: NDArray[np.float32], slabs: Sequence[Slab]) -> NDArray[np.bool_]:
    """Return which rows of `offsets` are inside every slab."""
    tests = (
        np.abs(offsets[:, column]) <= np.float64(slab.half) for column, slab in enumerate(slabs)
    )
    return reduce(np.logical_and, tests)


def thicken_planes(sub_lod: SubLod, slabs: Sequence[Slab]) -> Sequence[Slab]:
    """Points without radii cannot shrink, so a plane acts on them as a slab."""
    if sub_lod.kind != "points" or sub_lod.has_array("radii", "has_radii"):
        return slabs
    max_radius = sub_lod.attributes.get_float("max_radius", 0.1)
    return [slab._replace(half=max_radius) if slab.half is None else slab for slab in slabs]


def get_slab_index(
    sub_lod: SubLod, slabs: Sequence[Slab], progress: ReadProgress
) -> BlockIndex | None:
    """Return the index of points or splats for `slabs`; None if any row may intersect them."""
    columns = [slab.column for slab in slabs if slab.half is not None]
    has_index = slabs and (columns or sub_lod.stored_index)
    return sub_lod.get_block_index(columns, progress) if has_index else None


def select_rows(
    sub_lod: SubLod, slabs: Sequence[Slab], progress: ReadProgress, window: range | None = None
) -> Rows:
    """Return the points or splats inside the thick slabs that may also intersect the planes.

    Only the blocks that straddle a slab's side have their coordinates tested. A `window` of
    `find_windows` limits the rows.
    """
    if (index := get_slab_index(sub_lod, slabs, progress)) is None:
        return range(sub_lod.vertex_count) if window is None else window
    thick_slabs = [slab for slab in slabs if slab.half is not None]
    overlapping, inside = index.classify_blocks(slabs)
    if window is not None:
        overlapping[: window.start // index.block_size] = False
        overlapping[-(-window.stop // index.block_size) :] = False
    rows = index.get_rows(overlapping, sub_lod.error_context)
    boundary_rows = index.get_rows(overlapping & ~inside, sub_lod.error_context)
    if not len(boundary_rows):
        return rows
    is_visible = inside[overlapping].repeat(min(index.block_size, len(rows)))[: len(rows)]
    is_visible[~is_visible] = is_within_slabs(
        read_slab_offsets(sub_lod, boundary_rows, thick_slabs, progress), thick_slabs
    )
    return compact_rows(expand_rows(rows)[is_visible])


def select_primitives(
    sub_lod: SubLod, slabs: Sequence[Slab], progress: ReadProgress
) -> tuple[NDArray[np.uint32], Rows]:
    """Return the segments or faces that may touch the slabs, and the vertices that they index."""
    if not slabs:
        return sub_lod.read_indices(range(sub_lod.primitive_count), progress), range(
            sub_lod.vertex_count
        )
    index = sub_lod.get_block_index([slab.column for slab in slabs], progress)
    indices = sub_lod.read_indices(
        index.get_rows(index.classify_blocks(slabs)[0], sub_lod.error_context), progress
    )
    if not len(indices):
        return indices, range(0)
    first, last = indices.min(), indices.max()
    if last - first > 16 * indices.size:  # sparse indices: sorting is faster than a mask
        vertices, renumbered = np.unique(indices, return_inverse=True)
        return renumbered.astype(np.uint32).reshape(indices.shape), compact_rows(vertices)
    indices -= first
    used = np.zeros(int(last - first) + 1, np.bool_)
    used[indices] = True
    index_map = np.cumsum(used, dtype=np.uint32) - np.uint32(1)
    return index_map[indices], compact_rows(np.flatnonzero(used) + first)
