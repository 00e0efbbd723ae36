"""Partitions draw items, in draw order, into batch layouts.

A layout contains consecutive items of one mode. Points, lines and splats may share one, unless a
kind has very many elements; meshes get their own. Where kinds or modes alternate, the many small
layouts are merged into a mixed one, since each batch costs about twenty dispatches.

Layouts stay valid while the draw order is unchanged, regardless of the items' styles.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..device import arrays, device_profile
from ..inputs.mode import Mode
from ..resources import primitives, uploads
from ..resources.mesh_textures import IN_ATLAS
from .captures import get_capture_define
from .draw_table import NODE_DTYPE, DrawTable
from .order import IndexArray

DEPTH_BITS = 16
"""As in the viewer, so that depth ties between elements resolve identically."""

_MAX_RANGES = 1 << (32 - DEPTH_BITS)
"""The most that the remaining bits of a sort key can distinguish."""
_MAX_BINNED_TEXTURES = 8
"""Each texture outside the atlas needs its own batch."""
_MIN_MIXED_BATCHES = 5
"""Fewer batches than this are cheaper to draw separately, with simpler shaders."""
_MIXED_GROUP = -1
_RANGE_DTYPE = np.dtype(
    [(name, NODE_DTYPE[name]) for name in ("streams", "source")]
    + [(name, "i4") for name in ("first", "slab", "member", "pool", "sharpness", "joints")]
)

type RangeArray = NDArray[Any]


class BatchLayout:
    """The element ranges that make up one batch."""

    def __init__(
        self,
        mode: Mode,
        ranges: RangeArray,
        pools: list[uploads.StreamPool],
        is_exact_order: bool = False,
        is_mesh_batch: bool = False,
    ) -> None:
        self.mode, self.ranges, self.is_exact_order, self.is_mesh_batch = (
            mode,
            ranges,
            is_exact_order,
            is_mesh_batch,
        )
        self.item_indices: IndexArray = ranges["member"]
        self.has_sharpness, self.has_joints = (
            bool(ranges["sharpness"].any()),
            bool(ranges["joints"].any()),
        )
        by_pool = np.argsort(ranges["pool"], kind="stable")
        pool_indices, starts = np.unique(ranges["pool"][by_pool], return_index=True)
        pool_ranges = zip(pool_indices.tolist(), np.split(by_pool, starts[1:]), strict=True)
        self.ranges_by_pool = {
            pools[pool_index]: range_indices for pool_index, range_indices in pool_ranges
        }
        self.is_binned = False
        """Whether these meshes are blended through tile lists."""
        self.parts: list[BatchLayout] = []
        """For tile-binned or sorted meshes: the layouts of their triangles."""

    def build_node_rows(self, draw_table: DrawTable) -> NDArray[Any]:
        """Return a `NODE_DTYPE` row for each range."""
        rows, ranges = draw_table.node_rows.take(self.item_indices), self.ranges
        rows["streams"], rows["source"] = ranges["streams"], ranges["source"]
        rows["identity"]["element_offset"] = ranges["first"]
        return rows


class BatchPartitioner:
    """Builds a draw table's batch layouts for any draw order, which may change every frame."""

    def __init__(self, draw_table: DrawTable) -> None:
        self._draw_table, self._texture_count = (
            draw_table,
            int((draw_table.mesh_textures.array_ids > IN_ATLAS).sum()),
        )
        pool_indices: dict[uploads.StreamPool, int] = {}
        rows = []
        for item_index, upload in enumerate(draw_table.uploads):
            for element_range in upload.ranges:
                pool = pool_indices.setdefault(element_range.pool, len(pool_indices))
                location = element_range.streams, element_range.source, element_range.first
                features = upload.has_sharpness, upload.has_joints
                rows.append((*location, element_range.slab, item_index, pool, *features))
        self._pools, self._ranges = [*pool_indices], np.array(rows, _RANGE_DTYPE)
        self._capture_defines = np.array([*map(get_capture_define, draw_table.items)], int)

    def build_layouts(
        self, order: IndexArray, bands: IndexArray | None, profile: device_profile.DeviceProfile
    ) -> list[BatchLayout]:
        """With `bands`, the translucent elements of each band are interleaved."""
        draw_table = self._draw_table
        groups = draw_table.is_mesh + draw_table.mesh_textures.array_ids
        keys = np.column_stack([draw_table.modes, groups, np.full(len(order), -1)])
        if (is_capture := self._capture_defines > 0).any():
            layers = np.nan_to_num(draw_table.layer_orders[is_capture])
            keys[is_capture, 1] = -self._capture_defines[is_capture]
            keys[is_capture, 2] = np.unique_inverse(layers).inverse_indices
        if bands is not None:
            is_interleaved = (draw_table.modes >= Mode.OVER) & ~draw_table.is_mesh & ~is_capture
            keys[is_interleaved, 0], keys[is_interleaved, 2] = Mode.OVER, bands[is_interleaved]
            # Meshes and captures are not interleaved with them, and are drawn first.
            order = order[np.lexsort((is_interleaved[order], bands[order]))]
        draw_positions = np.argsort(order)[self._ranges["member"]]
        ranges = self._ranges.take(np.argsort(draw_positions, kind="stable"))
        item_indices = ranges["member"]
        keys = _regroup_keys(
            keys[item_indices],
            draw_table.kinds[item_indices],
            ranges["source"]["element_count"],
            profile,
        )
        starts = np.flatnonzero(_is_run_start(keys))
        layouts: list[BatchLayout] = []
        runs = zip(np.split(ranges, starts)[1:], keys[starts].tolist(), strict=True)
        for run, (mode_value, group, band) in runs:
            mode, is_exact_order = Mode(mode_value), band >= 0
            if group > 0:
                layouts += self._build_mesh_layouts(run, mode, profile)
            else:
                parts = _split_by_slab(run) if is_exact_order else _split_ranges(run, mode)
                layouts += [BatchLayout(mode, part, self._pools, is_exact_order) for part in parts]
        return layouts

    def separate_meshes(self, layout: BatchLayout) -> list[BatchLayout]:
        """Move a mixed layout's meshes to their own layout, for the unblended guide buffers."""
        is_mesh = self._draw_table.is_mesh[layout.item_indices]
        if layout.is_mesh_batch or not is_mesh.any():
            return [layout]
        meshes = layout.ranges[is_mesh & (layout.ranges["first"] == 0)]
        layouts = [
            BatchLayout(min(layout.mode, Mode.ADDITIVE), meshes, self._pools, is_mesh_batch=True)
        ]
        if not is_mesh.all():
            layouts.append(BatchLayout(layout.mode, layout.ranges[~is_mesh], self._pools))
        return layouts

    def _build_mesh_layouts(
        self, run: RangeArray, mode: Mode, profile: device_profile.DeviceProfile
    ) -> Iterator[BatchLayout]:
        is_sorted = mode >= Mode.OVER
        for ranges in _split_ranges(run, mode) if is_sorted else [run]:
            layout = BatchLayout(
                mode, ranges[ranges["first"] == 0], self._pools, is_mesh_batch=True
            )
            layout.is_binned = mode in profile.binned_mesh_modes and self._should_bin(
                layout, profile
            )
            if layout.is_binned or is_sorted:
                layout.parts = [
                    BatchLayout(mode, part, self._pools) for part in _split_ranges(ranges, mode)
                ]
            yield layout

    def _should_bin(self, layout: BatchLayout, profile: device_profile.DeviceProfile) -> bool:
        array_id = self._draw_table.mesh_textures.array_ids[layout.item_indices[0]]
        if array_id > IN_ATLAS and self._texture_count > _MAX_BINNED_TEXTURES:
            return False
        if layout.mode >= Mode.OVER:
            count = sum(
                self._draw_table.items[item_index].geometry.count
                for item_index in layout.item_indices
            )
            return count * primitives.MESH.record_length <= arrays.MAX_TEXEL_COUNT
        # Without blending, coarse meshes are cheap to rasterise; dense ones use compute_meshes.py.
        return layout.mode != Mode.OPAQUE or array_id > 0 or not profile.atomics


def _is_run_start(keys: IndexArray) -> NDArray[np.bool]:
    """Return whether each row starts a run of equal rows. Column 0 must not be negative."""
    return np.asarray(np.diff(keys, axis=0, prepend=-1).any(axis=1))


def _sum_over_runs(keys: IndexArray, values: NDArray[Any]) -> IndexArray:
    """Return for each row the sum of the values of its run."""
    runs = np.cumsum(_is_run_start(keys))
    return np.bincount(runs, values)[runs].astype(int)


def _regroup_keys(
    keys: IndexArray, kinds: IndexArray, counts: IndexArray, profile: device_profile.DeviceProfile
) -> IndexArray:
    """Adjust the keys (mode, group, band) to isolate large runs of a kind and merge small runs."""
    modes, groups, bands = keys.T
    is_large = _sum_over_runs(np.column_stack([keys, kinds]), counts) > profile.max_shared_elements
    groups = np.where(is_large & (groups == 0) & (bands < 0), _MIXED_GROUP - 1 - kinds, groups)
    keys = np.column_stack([modes, groups, bands])
    is_mixable = (modes >= Mode.OPAQUE) & (groups <= 1 + IN_ATLAS) & (bands < 0)
    is_small = is_mixable & (_sum_over_runs(keys, counts) <= profile.max_mixed_elements)
    merged_modes = np.where(modes == Mode.OPAQUE, Mode.OPAQUE, Mode.MIXED) * is_small
    is_mixed = is_small & (
        _sum_over_runs(merged_modes[:, None], _is_run_start(keys)) >= _MIN_MIXED_BATCHES
    )
    keys[is_mixed, 0], keys[is_mixed, 1] = merged_modes[is_mixed], _MIXED_GROUP
    return keys


def _split_by_slab(ranges: RangeArray) -> Iterator[RangeArray]:
    slabs = ranges["slab"]
    return (ranges[slabs == slab] for slab in sorted({*slabs.tolist()}))


def _split_ranges(ranges: RangeArray, mode: Mode) -> Iterator[RangeArray]:
    """Split `ranges` to bound a batch's memory and duration. A sorted slab is never split."""
    ends = np.cumsum(ranges["source"]["element_count"], dtype=int)
    is_slab_start = _is_run_start(np.column_stack([ranges["member"], ranges["slab"]]))
    split_points = np.append(np.flatnonzero(is_slab_start | (mode < Mode.OVER)), len(ranges))
    start = 0
    while start < len(ranges):
        max_end = uploads.MAX_BATCH_ELEMENTS + (ends[start - 1] if start else 0)
        max_stop = min(
            max(int(ends.searchsorted(max_end, "right")), start + 1), start + _MAX_RANGES
        )
        stop = split_points[split_points.searchsorted(max_stop)]
        yield ranges[start:stop]
        start = stop
