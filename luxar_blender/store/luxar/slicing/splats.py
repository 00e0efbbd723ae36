"""Gaussian splats at a slice.

As in the viewer, a splat is drawn with the marginal of its covariance over the displayed
dimensions, and dimmed by the marginal over the hidden continuous ones.
"""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ....core import thread_pools
from ....core.blocks import Rows, expand_rows
from ....core.thread_pools import ReadProgress
from ...arrays.array import StoredArray
from ...arrays.reading import ReadPlan, compact_rows, read_buffer
from ...arrays.table import ReadBuffer
from ...model.slabs import Slab
from . import packed
from .selection import read_slab_offsets, select_rows
from .slice_builder import SliceBuilder, create_builder, plan_common_fields
from .sub_lod import SubLod

type FactorEntry = tuple[int, int]
"""The row and the column of an entry of a lower triangular factor."""
type CholeskyFactor = dict[FactorEntry, NDArray[np.float64]]

_PACKED_ENTRIES = [(0, 0), (1, 0), (1, 1), (2, 0), (2, 1), (2, 2)]
_BLOCK_SIZE = 2**15
"""The number of splats whose float64 intermediates fit the CPU cache."""
_MIN_VARIANCE_FRACTION = 1e-14
"""Rounding can cancel the residual variance along an axis of a very thin splat."""


def read_splats(
    sub_lod: SubLod,
    displayed: Sequence[int],
    slabs: Sequence[Slab],
    progress: ReadProgress,
    window: range | None = None,
    *,
    truncation: float,
    min_amplitude: float,
    classes: Collection[int] | None,
) -> SliceBuilder:
    """Drop splats attenuated below `min_amplitude`, and those whose label is not in `classes`."""
    rows = select_rows(sub_lod, slabs, progress, window)
    if classes is not None and sub_lod.has_array("label_ids", "has_label_ids"):
        labels = read_buffer(
            sub_lod.open_attribute("label_ids", 1), rows, None, np.uint64, progress
        )
        is_selected = np.isin(labels.values[:, 0], np.array([*classes], np.uint64))
        rows = compact_rows(expand_rows(rows)[np.broadcast_to(is_selected, len(rows))])
    weights = None
    if planes := [slab for slab in slabs if slab.half is None]:
        weights = _compute_attenuation(sub_lod, rows, planes, truncation, progress)
        is_visible = ~(weights <= 0)
        rows, weights = compact_rows(expand_rows(rows)[is_visible]), weights[is_visible]
    elif len(rows) >= packed.MIN_PACKED_ROWS and _is_stored_factor(sub_lod, displayed):
        sources = packed.locate_columns(sub_lod, displayed)
        return packed.read_blocks(
            sub_lod, rows, sources | locate_shapes(sub_lod, displayed), progress
        )
    read_plan = ReadPlan(progress)
    tables = plan_common_fields(read_plan, sub_lod, rows, displayed)
    tables["amplitudes"] = read_plan.add_read(sub_lod.open_attribute("amplitudes", 1), rows)
    entries, factors = _plan_factors(read_plan, sub_lod, rows, displayed)
    read_plan.execute()
    tables["cholesky"] = (
        factors
        if _is_stored_factor(sub_lod, displayed)
        else _compute_displayed_factors(entries, factors, displayed, progress)
    )
    builder = create_builder(tables, rows)
    if weights is not None and len(weights):
        builder.fields["amplitudes"] = builder.fields["amplitudes"] * weights
        builder.unvalidated_fields.add("amplitudes")
    builder.drop_invalid_elements()
    if weights is not None and len(builder.rows):
        builder.filter_vertices(builder.fields["amplitudes"] >= min_amplitude)
    return builder


def _locate_entry(sub_lod: SubLod, entry: FactorEntry) -> tuple[StoredArray, int]:
    """Return the array and the column that hold an entry of the stored factor."""
    (i, j), n = entry, sub_lod.ndim
    if sub_lod.has_array("cholesky_factors"):
        return sub_lod.open_attribute("cholesky_factors", n * (n + 1) // 2), i * (i + 1) // 2 + j
    if i == j:
        return sub_lod.open_attribute("cholesky_factors_diag", n), i
    return sub_lod.open_attribute("cholesky_factors_offdiag", n * (n - 1) // 2), i * (
        i - 1
    ) // 2 + j


def _find_entries(
    sub_lod: SubLod, dimensions: Sequence[int]
) -> dict[FactorEntry, tuple[StoredArray, int]]:
    """Locate the entries that the covariance over `dimensions` depends on."""
    located = {(i, j): _locate_entry(sub_lod, (i, j)) for i in dimensions for j in range(i + 1)}
    return {
        entry: (array, column)
        for entry, (array, column) in located.items()
        if entry[1] in dimensions or column not in array.encoding.zero_columns
    }


def _is_stored_factor(sub_lod: SubLod, displayed: Sequence[int]) -> bool:
    """Return whether the factor of the displayed covariance is part of the stored one."""
    return len(displayed) == 3 and [*_find_entries(sub_lod, displayed)] == [
        (displayed[i], displayed[j]) for i, j in _PACKED_ENTRIES
    ]


def locate_shapes(sub_lod: SubLod, displayed: Sequence[int]) -> packed.ColumnSources:
    """Return the sources of the amplitudes and factors. The latter are None if computed."""
    is_stored = _is_stored_factor(sub_lod, displayed)
    return {
        "amplitudes": [(sub_lod.open_attribute("amplitudes", 1), 0)],
        "cholesky": [*_find_entries(sub_lod, displayed).values()] if is_stored else [None] * 6,
    }


def _plan_factors(
    read_plan: ReadPlan, sub_lod: SubLod, rows: Rows, dimensions: Sequence[int]
) -> tuple[list[FactorEntry], ReadBuffer]:
    """Plan to read the entries that the covariance over `dimensions` depends on."""
    entries = _find_entries(sub_lod, dimensions)
    targets_by_array: dict[StoredArray, dict[int, int]] = {}
    for target, (array, column) in enumerate(entries.values()):
        targets_by_array.setdefault(array, {})[column] = target
    count = min(len(rows), 1) if all(array.is_uniform for array in targets_by_array) else len(rows)
    table = ReadBuffer(np.empty((count, len(entries)), np.float32))
    for array, targets in targets_by_array.items():
        read_plan.add_read(array, rows, [*targets], into=(table, [*targets.values()]))
    return [*entries], table


def _compute_marginal_factor(
    entries: Sequence[FactorEntry], values: NDArray[np.float32], dimensions: Sequence[int]
) -> CholeskyFactor:
    """Return the factor of the covariance over `dimensions`; NaN for a degenerate splat."""
    stored = dict(zip(entries, np.ascontiguousarray(values.T, np.float64), strict=True))
    factor: CholeskyFactor = {}
    for a, i in enumerate(dimensions):
        for b, j in enumerate(dimensions[: a + 1]):
            shared = [k for k in range(min(i, j) + 1) if (i, k) in stored and (j, k) in stored]
            covariance = sum((stored[i, k] * stored[j, k] for k in shared), np.zeros(len(values)))
            residual = covariance - sum(factor[a, k] * factor[b, k] for k in range(b))
            if a == b:
                deviation = np.sqrt(np.maximum(residual, _MIN_VARIANCE_FRACTION * covariance))
                factor[a, a] = np.where(stored[i, i] > 0, deviation, np.nan)
            else:
                factor[a, b] = residual / factor[b, b]
    return factor


def _compute_displayed_factors(
    entries: Sequence[FactorEntry],
    stored: ReadBuffer,
    displayed: Sequence[int],
    progress: ReadProgress,
) -> ReadBuffer:
    """Return packed 3 x 3 factors. A missing axis gets the geometric mean of the others."""
    table = ReadBuffer(np.zeros((len(stored.values), 6), np.float32))
    axis_count = len(displayed)

    def convert_block(start: int) -> None:
        block = slice(start, start + _BLOCK_SIZE)
        with np.errstate(all="ignore"):
            factor = _compute_marginal_factor(entries, stored.values[block], displayed)
            for axis in range(axis_count, 3):
                factor[axis, axis] = np.prod([factor[k, k] for k in range(axis_count)], 0) ** (
                    1 / axis_count
                )
        for entry, values in factor.items():
            table.write_rows(values, block, _PACKED_ENTRIES.index(entry))

    tasks = [partial(convert_block, start) for start in range(0, len(stored.values), _BLOCK_SIZE)]
    thread_pools.run_tasks(tasks, progress, use_threads=not progress.is_prefetch)
    return table


def _compute_attenuation(
    sub_lod: SubLod, rows: Rows, planes: Sequence[Slab], truncation: float, progress: ReadProgress
) -> NDArray[np.float32]:
    """Return the fraction of each splat's amplitude that remains on `planes`."""
    columns = [plane.column for plane in planes]
    read_plan = ReadPlan(progress)
    entries, stored = _plan_factors(read_plan, sub_lod, rows, columns)
    read_plan.execute()
    values = np.broadcast_to(stored.values, (len(rows), len(entries)))
    offsets = read_slab_offsets(sub_lod, rows, planes, progress)
    floor = np.exp(-np.square(truncation) / 2)
    weights = np.empty(len(rows), np.float32)
    for start in range(0, len(rows), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        factor = _compute_marginal_factor(entries, values[block], columns)
        whitened: list[NDArray[np.float64]] = []
        for a in range(len(columns)):
            partial_sum = sum(factor[a, k] * whitened[k] for k in range(a))
            whitened.append((offsets[block, a] - partial_sum) / factor[a, a])
        weights[block] = (np.exp(-np.square(whitened).sum(axis=0) / 2) - floor) / (1 - floor)
    return weights
