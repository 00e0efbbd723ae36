"""Plans the uploads of a frame whose points and splats exceed the GPU memory budget.

The smallest geometries are uploaded whole. The others get a streamed pool for each block in view
or, if they are too many for one sort, for each depth slab. Batches are then built as for any frame.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, compress
from operator import methodcaller
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ...core import frustum
from ...core.blocks import Block, DeferredBlock, map_ahead
from ...core.geometry import Geometry
from ..inputs.frame import DrawItem, Frame, View
from ..inputs.mode import Mode
from ..resources import budget, uploads
from ..resources.block_stream import BlockStream, StreamedPool
from ..resources.gpu_context import get_gpu_context
from ..resources.primitives import MESH, get_primitive
from . import depth_slabs
from .camera import get_view_pose, snap_to_zero
from .captures import get_capture_define
from .draw_table import get_mode

_MAX_SLAB_BYTES = 15 << 26
"""A slab is one texture. A row of up to 64 bytes may be decoded to that size when it is merged."""
_INDEX_MODULUS = 1 << 28
"""A guide buffer has only these bits of an element's index."""

_measured_geometries: WeakKeyDictionary[Geometry, Geometry] = WeakKeyDictionary()


def _get_item_mode(item: DrawItem) -> Mode:
    return get_mode(item, get_primitive(item.geometry))


def _find_oversized_sorts(items: Sequence[DrawItem], exact_order: bool) -> list[list[int]]:
    """Return the indices of the items of each depth sort that exceeds the limit."""
    limit, groups = budget.get_sort_limit(), defaultdict(list)
    if sum(item.geometry.count for item in items) > limit:
        for index, item in enumerate(items):
            if _get_item_mode(item) >= Mode.OVER and get_primitive(item.geometry) is not MESH:
                capture, layer = get_capture_define(item), item.style.layer_order or 0
                groups[capture, layer if exact_order or capture else index].append(index)
    return [
        group
        for group in groups.values()
        if sum(items[index].geometry.count for index in group) > limit
        and all(items[index].geometry.is_divisible for index in group)
    ]


def needs_streaming(frame: Frame) -> bool:
    """Return whether `frame` cannot be drawn from whole uploads."""
    geometries = {item.geometry for item in frame.items}
    return (
        sum(map(budget.estimate_bytes, geometries)) > get_gpu_context().data_budget_bytes
        or any(geometry.is_deferred for geometry in geometries)
        or bool(_find_oversized_sorts(frame.items, frame.exact_order))
    )


def _measure_geometry(geometry: Geometry) -> Geometry:
    """Return a geometry with the exact limits of a deferred one, which is read once for them."""
    if geometry not in _measured_geometries:
        loaded = map_ahead(methodcaller("load"), geometry.blocks)
        measured = [
            DeferredBlock(block.count, 0, stored.column_counts, block.extremes, lambda: None)
            for stored, block in zip(geometry.blocks, loaded, strict=True)
            if block
        ]
        _measured_geometries[geometry] = geometry.with_blocks(measured or geometry.blocks)
    return _measured_geometries[geometry]


def _has_order_dependent_blending(items: Sequence[DrawItem]) -> bool:
    modes = {mode for mode in map(_get_item_mode, items) if mode > Mode.OPAQUE}
    is_layered = any(item.style.layer_order is not None for item in items)
    return is_layered or not (modes <= {Mode.ADDITIVE, Mode.LUMINOUS} or modes == {Mode.MAX})


def _iter_visible_blocks(item: DrawItem, view: View) -> Iterator[tuple[Block, int]]:
    """Yield each block that may cover a pixel of `view`, and the index of its first element."""
    blocks = item.geometry.split_into_blocks()
    corners = frustum.get_corners(np.array([block.extremes["positions"] for block in blocks]))
    clip = corners @ (view.projection @ view.world_to_view @ item.matrix).T
    is_culled = np.asarray((clip[..., 3] < 0).all(-1))  # behind the camera
    if not get_capture_define(item):  # a capture's splats have no size limit
        margin = frustum.get_max_element_radius(view.size)
        is_culled |= frustum.is_outside_window(clip, view.size, view.window, margin)
    firsts = accumulate((block.count for block in blocks), initial=0)
    return compress(zip(blocks, firsts, strict=False), ~is_culled)


def _get_depth_row(item: DrawItem, view: View) -> NDArray[np.float64]:
    """Return the row that maps an item's homogeneous coordinates to view-space depth."""
    axes, eye = get_view_pose(view)
    slope = axes[2] @ snap_to_zero(item.matrix[:3, :3])
    return np.append(slope, axes[2] @ (item.matrix[:3, 3] - eye))


class StreamingPlan:
    """The upload of each non-empty item of one frame, for its view only."""

    def __init__(self, frame: Frame, is_for_guides: bool) -> None:
        """Guide buffers need the indices of elements, and no depth order."""
        self.stream, self._view = BlockStream(), frame.view
        self._items = items = [item for item in frame.items if item.geometry.count]
        sorts = _find_oversized_sorts(items, frame.exact_order)
        sorted_indices = {index for group in sorts for index in group}
        resident = _upload_smallest([i for k, i in enumerate(items) if k not in sorted_indices])
        # The index's bounds are padded, and the order of nodes and elements depends on bounds.
        needs_exact_bounds = not is_for_guides and _has_order_dependent_blending(items)
        self.uploads: list[uploads.GeometryUpload] = []
        for index, item in enumerate(items):
            geometry, is_sorted = item.geometry, index in sorted_indices
            if geometry in resident and not is_sorted:
                self.uploads.append(resident[geometry])
                continue
            is_measured = needs_exact_bounds and geometry.is_deferred
            upload = uploads.create_upload(_measure_geometry(geometry) if is_measured else geometry)
            self.uploads.append(upload)
            if is_for_guides or not is_sorted:
                self._add_blocks(item, upload, is_sorted)
        for group in () if is_for_guides else sorts:
            self._add_slabs(group, frame.exact_order or get_capture_define(items[group[0]]) > 0)

    def _add_blocks(self, item: DrawItem, upload: uploads.GeometryUpload, as_slabs: bool) -> None:
        for index, (block, first) in enumerate(_iter_visible_blocks(item, self._view)):
            pool = StreamedPool(self.stream, upload.primitive, [block.load])
            ranges = uploads.split_into_ranges(pool, first % _INDEX_MODULUS, block.count)
            upload.ranges += (replace(entry, slab=index * as_slabs) for entry in ranges)

    def _add_slabs(self, group: list[int], is_interleaved: bool) -> None:
        depth_rows = {index: _get_depth_row(self._items[index], self._view) for index in group}
        depths = []
        for index, row in depth_rows.items():
            centre, half_extents = np.reshape(self.uploads[index].box[:6], (2, 3))
            depths.append(frustum.get_corners(centre + np.outer((-1, 1), half_extents)) @ row)
        blocks = [
            depth_slabs.KeyedBlock(
                block, *depth_slabs.get_key_function(row, np.max(depths), np.min(depths)), index
            )
            for index, row in depth_rows.items()
            for block, _ in _iter_visible_blocks(self._items[index], self._view)
        ]
        geometries = (self._items[index].geometry for index in group)
        row_bytes = max(64, *(geometry.byte_count / geometry.count for geometry in geometries))
        limit = min(budget.get_sort_limit(), int(_MAX_SLAB_BYTES / row_bytes))
        for slab, parts in enumerate(depth_slabs.plan_slabs(blocks, limit, is_interleaved)):
            for item_index, count, loaders in parts:
                upload = self.uploads[item_index]
                pool = StreamedPool(self.stream, upload.primitive, loaders)
                ranges = uploads.split_into_ranges(pool, 0, count)
                upload.ranges += (replace(entry, slab=slab) for entry in ranges)


def _upload_smallest(items: Sequence[DrawItem]) -> dict[Geometry, uploads.GeometryUpload]:
    """Upload what cannot be streamed, and then what fits in half the data budget."""
    reserved_bytes = free_bytes = get_gpu_context().data_budget_bytes // 2
    loaded = dict.fromkeys(item.geometry for item in items if not item.geometry.is_deferred)
    resident = []
    for geometry in sorted(loaded, key=lambda each: (each.is_divisible, each.byte_count)):
        free_bytes -= budget.estimate_bytes(geometry)
        if free_bytes >= 0 or not geometry.is_divisible:
            resident.append(geometry)
    return dict(zip(resident, uploads.ensure_uploaded(resident, reserved_bytes), strict=True))
