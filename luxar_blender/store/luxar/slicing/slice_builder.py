"""A slice under construction: arrays keyed by the field names of a geometry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....core.blocks import PackedBlock, Rows, expand_rows
from ...arrays.array import StoredArray
from ...arrays.reading import ReadPlan
from ...arrays.table import ReadBuffer
from ...model.bounds import merge_boxes
from ...model.colors import as_floats
from .sub_lod import SubLod

FIELD_DEFAULTS: Mapping[str, Any] = {
    "colors": (1.0, 1.0, 1.0),
    "radii": 0.5,
    "widths": 1.0,
    "sharpness": 0.5,
    "cut": False,
}
"""A sub-LOD's value of an attribute that only other sub-LODs have; zero if not listed."""
_NON_NEGATIVE_FIELDS = ("radii", "widths", "amplitudes")
_DIAGONAL = [0, 2, 5]


@dataclass
class SliceBuilder:
    """Each field has a row for every position, or a single row for all."""

    fields: dict[str, NDArray[Any]]
    rows: Rows
    """The stored row of each position. Only slicing lines leaves them out of order."""
    indices: NDArray[np.uint32] | None = None
    """Segments or faces."""
    bounds: NDArray[np.float64] | None = None
    """Of the positions; None once they have been modified."""
    unvalidated_fields: set[str] = field(default_factory=set)
    """The fields that may contain invalid values."""
    dropped_count: int = 0
    blocks: list[PackedBlock] = field(default_factory=list)
    """If not empty, these hold the elements instead of `fields` and `rows`."""

    def filter_vertices(self, mask: NDArray[np.bool_]) -> None:
        """Keep the positions in `mask`. No primitive may reference the others."""
        if mask.all():
            return
        for name, values in self.fields.items():
            if len(values) == len(mask) and (len(values) > 1 or name == "positions"):
                self.fields[name] = values.compress(mask, axis=0)
        self.rows, self.bounds = expand_rows(self.rows)[mask], None
        if self.indices is not None:
            self.indices = (np.cumsum(mask, dtype=np.uint32) - np.uint32(1))[self.indices]

    def filter_primitives(self, mask: NDArray[np.bool_]) -> None:
        """Keep the segments or faces in `mask`, and the positions that they reference."""
        assert self.indices is not None
        self.indices = self.indices.compress(mask, axis=0)
        used = np.zeros(len(self.rows), np.bool_)
        used[self.indices] = True
        self.filter_vertices(used)

    def drop_invalid_elements(self) -> None:
        """Drop and count the elements that are not finite or are degenerate."""
        if not self.unvalidated_fields:
            return
        is_valid = np.ones(len(self.rows), np.bool_)
        for name in self.unvalidated_fields:
            values = self.fields[name]
            is_valid &= find_valid_rows(name, values.reshape(len(values), -1))
            if len(values) == 1:
                self.fields[name] = np.nan_to_num(values)
        self.unvalidated_fields = set()
        if self.indices is None:
            self.dropped_count += int(np.count_nonzero(~is_valid))
            self.filter_vertices(is_valid)
        else:
            is_valid_primitive = all_vertices_pass(is_valid, self.indices)
            self.dropped_count += int(np.count_nonzero(~is_valid_primitive))
            self.filter_primitives(is_valid_primitive)


def all_vertices_pass(
    vertex_mask: NDArray[np.bool_], indices: NDArray[np.uint32]
) -> NDArray[np.bool_]:
    """Return, for each segment or face, whether all its vertices are in `vertex_mask`."""
    return reduce(np.logical_and, vertex_mask[indices].T)  # far faster than `all` along short rows


def find_valid_rows(name: str, values: NDArray[Any]) -> NDArray[np.bool_]:
    is_valid = np.isfinite(values).all(axis=1)
    if name in _NON_NEGATIVE_FIELDS:
        is_valid &= values[:, 0] >= 0
    if name == "cholesky" and values.shape[1] == 6:
        is_valid &= (values[:, _DIAGONAL] > 0).all(axis=1)
    return np.asarray(is_valid)


def plan_common_fields(
    plan: ReadPlan, sub_lod: SubLod, rows: Rows, displayed: Sequence[int]
) -> dict[str, ReadBuffer]:
    """Add reads of the positions, colours and optional attributes of `rows` to `plan`."""
    if sub_lod.needs_index_check:
        plan.add_task(sub_lod.check_index_exists)
    positions = ReadBuffer(np.zeros((len(rows), 3), np.float32))
    plan.add_read(sub_lod.positions, rows, displayed, into=(positions, range(len(displayed))))
    tables = {"positions": positions}
    for name, array in open_optional_arrays(sub_lod).items():
        if name == "colors":
            codes = array.encoding_name == "rgb_uint8" and array.stored_dtype == np.uint8
            dtype = array.encoding.dtype
            output_dtype = np.uint8 if codes or dtype == np.uint8 else np.float32
            tables[name] = plan.add_read(array, rows, dtype=output_dtype, raw_codes=codes)
            tables[name].full_scale = 65535 if dtype == np.uint16 and not codes else None
        else:
            tables[name] = plan.add_read(array, rows)
    return tables


def open_optional_arrays(sub_lod: SubLod) -> dict[str, StoredArray]:
    """Return the arrays of the colours and optional attributes, by field name."""
    arrays = {}
    if sub_lod.has_array("colors", "has_colors"):
        arrays["colors"] = sub_lod.open_attribute("colors", 3, 4)
    for name, stored in sub_lod.format.optional_arrays.items():
        # The viewer takes the sharpness of lines only together with colours.
        is_ignored = (sub_lod.kind, name) == ("lines", "sharpness") and "colors" not in arrays
        if sub_lod.has_array(stored, f"has_{name}") and not is_ignored:
            arrays[name] = sub_lod.open_attribute(stored, 2 if name == "uvs" else 1)
    return arrays


def create_builder(
    tables: Mapping[str, ReadBuffer], rows: Rows, indices: NDArray[np.uint32] | None = None
) -> SliceBuilder:
    """Return a builder for the tables of a completed read plan."""
    builder = SliceBuilder({}, rows, indices, tables["positions"].get_column_ranges())
    for name, table in tables.items():
        values = table.values
        if table.full_scale:
            values /= table.full_scale
        builder.fields[name] = values[:, 0] if values.shape[1] == 1 else values
        if values.dtype.kind == "f" and len(values):
            extremes = (
                table.get_column_ranges()
                if name == "cholesky"
                else np.array(table.get_value_range())[:, None]
            )
            if not find_valid_rows(name, extremes).all():
                builder.unvalidated_fields.add(name)
    return builder


def concatenate_builders(builders: Sequence[SliceBuilder], offsets: Sequence[int]) -> SliceBuilder:
    """Concatenate sub-LODs whose stored rows start at `offsets`. This empties `builders`."""
    if len(builders) == 1 and not offsets[0]:
        return builders[0]
    sizes = [len(builder.rows) for builder in builders]
    starts = np.cumsum([0, *sizes]).tolist()
    dropped_count = sum(builder.dropped_count for builder in builders)
    result = SliceBuilder({}, range(starts[-1]), dropped_count=dropped_count)
    if any(
        not isinstance(part.rows, range) or part.rows.start + offset != start
        for part, offset, start in zip(builders, offsets, starts, strict=False)
    ):
        shifted = (
            expand_rows(part.rows) + np.uint32(row_offset)
            for part, row_offset in zip(builders, offsets, strict=True)
        )
        result.rows = np.concatenate([*shifted])
    indices = [
        part.indices + np.uint32(vertex_offset)
        for part, vertex_offset in zip(builders, starts, strict=False)
        if part.indices is not None
    ]
    result.indices = np.concatenate(indices) if indices else None
    boxes = [builder.bounds for builder in builders if len(builder.rows)]
    if boxes and len(known_boxes := [box for box in boxes if box is not None]) == len(boxes):
        result.bounds = merge_boxes(known_boxes)
    for name in {name for builder in builders for name in builder.fields}:
        # Popping frees the inputs one field at a time, which limits peak memory.
        result.fields[name] = _concatenate_field(
            name, [part.fields.pop(name, None) for part in builders], sizes
        )
    return result


def _concatenate_field(
    name: str, parts: Sequence[NDArray[Any] | None], sizes: Sequence[int]
) -> NDArray[Any]:
    sample = next(part for part in parts if part is not None)
    default = np.array(
        [FIELD_DEFAULTS.get(name, np.zeros(sample.shape[1:]))], bool if name == "cut" else "f4"
    )
    pairs = [(default if p is None else p, n) for p, n in zip(parts, sizes, strict=True) if n]
    arrays = [part for part, _ in pairs] or [sample]
    if name == "colors":
        arrays = _unify_color_formats(arrays)
    is_uniform = all(len(part) == 1 and np.array_equal(part, arrays[0]) for part in arrays)
    if not pairs or (is_uniform and name not in ("positions", "cut")):
        return arrays[0]
    counts = (count for _, count in pairs)
    return np.concatenate(
        [np.broadcast_to(a, (n, *a.shape[1:])) for a, n in zip(arrays, counts, strict=True)]
    )


def _unify_color_formats(colors: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """Convert colour arrays to a common dtype and channel count."""
    if len({(part.dtype, part.shape[1]) for part in colors}) == 1:
        return colors
    width = max(part.shape[1] for part in colors)
    return [
        np.pad(as_floats(c), ((0, 0), (0, width - c.shape[1])), constant_values=1) for c in colors
    ]
