"""Reads points and splats into packed blocks, keeping the codes that the GPU can decode."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....core.blocks import (
    BYTE_COLOR,
    PackedBlock,
    PackedColumn,
    Rows,
    allocate_block,
    pack_arrays,
    split_rows,
)
from ....core.quantisation import Dequantiser
from ....core.thread_pools import ReadProgress
from ...arrays.array import StoredArray
from ...arrays.reading import ReadPlan, read_buffer
from ...arrays.table import PlaneBuffer
from .slice_builder import FIELD_DEFAULTS, SliceBuilder, find_valid_rows, open_optional_arrays
from .sub_lod import SubLod

type ColumnSource = tuple[StoredArray, int] | float | None
"""An array and its column, the value of every row, or None for a computed column."""
type ColumnSources = dict[str, list[ColumnSource]]

MIN_PACKED_ROWS = 1 << 13
"""Fewer rows are decoded on the CPU, so that many small nodes share their textures."""
_DEFAULT_FIELDS = {"points": ("colors", "radii", "sharpness"), "gsplats": ("colors",)}
_MAX_FLOAT = float(np.finfo(np.float32).max)


def _get_defaults(sub_lod: SubLod) -> dict[str, NDArray[np.float32]]:
    names = _DEFAULT_FIELDS[sub_lod.kind]
    return {name: np.array([FIELD_DEFAULTS[name]], np.float32) for name in names}


def locate_columns(sub_lod: SubLod, displayed: Sequence[int]) -> ColumnSources:
    """Return the sources of the positions, colours and optional attributes."""
    positions: list[ColumnSource] = [(sub_lod.positions, column) for column in displayed]
    defaults = _get_defaults(sub_lod)
    sources: ColumnSources = {name: [*values.ravel().tolist()] for name, values in defaults.items()}
    sources["positions"] = [*positions, 0.0, 0.0][:3]
    for name, array in open_optional_arrays(sub_lod).items():
        sources[name] = [(array, column) for column in range(array.width)]
    return sources


def _get_full_scale(name: str, array: StoredArray) -> int:
    """Return the decoded value that represents 1."""
    dtype = array.encoding.dtype
    return np.iinfo(dtype).max if name == "colors" and dtype in (np.uint8, np.uint16) else 1


def select_format(name: str, source: ColumnSource) -> PackedColumn:
    """Return a format with the stored codes if packed.glsl can decode them, or else float32."""
    if not isinstance(source, tuple):
        return PackedColumn(4) if source is None else PackedColumn(0, source)
    array, column = source
    mapping, code_bytes = array.encoding.mapping, array.stored_dtype.itemsize
    full_scale = _get_full_scale(name, array)
    if array.is_uniform:
        return PackedColumn(0, float(read_buffer(array, range(1)).values[0, column] / full_scale))
    if array.stored_dtype.kind != "u" or code_bytes > 2:
        return PackedColumn(4)
    if mapping is None:
        return PackedColumn(code_bytes, Dequantiser(0.0, 1.0, float(full_scale)))
    if isinstance(mapping, Dequantiser):
        if name == "colors" and array.encoding_name == "rgb_uint8" and code_bytes == 1:
            return PackedColumn(1, BYTE_COLOR)
        dequantiser = mapping.select_columns(column)
        is_supported = (
            array.encoding.dtype in (np.float32, np.float64)
            and abs(dequantiser.low) + abs(dequantiser.span) < _MAX_FLOAT / 2
            and (name != "positions" or array.encoding_name.startswith("linear"))
        )
        return PackedColumn(code_bytes, dequantiser) if is_supported else PackedColumn(4)
    if name == "positions":
        return PackedColumn(4)
    with np.errstate(all="ignore"):
        table = (array.encoding.decode(np.arange(len(mapping)), column) / full_scale).astype("f4")
    return PackedColumn(code_bytes, table, shares_codes=bool(array.encoding.width and column))


def get_row_bytes(sources: ColumnSources) -> int:
    """Return the size of an element in a block."""
    formats = (select_format(name, source) for name in sources for source in sources[name])
    return sum(column.code_bytes for column in formats if not column.shares_codes)


def read_blocks(
    sub_lod: SubLod, rows: Rows, sources: ColumnSources, progress: ReadProgress
) -> SliceBuilder:
    """Read `rows`, which must not be empty, and drop the invalid elements."""
    formats = {name: [select_format(name, source) for source in sources[name]] for name in sources}
    blocks = [
        allocate_block(formats, rows[run], progress.allocate) for run in split_rows(len(rows))
    ]
    plan = ReadPlan(progress)
    if sub_lod.needs_index_check:
        plan.add_task(sub_lod.check_index_exists)
    for block in blocks:
        _plan_block(plan, block, sources)
    plan.execute()
    builder = SliceBuilder({"positions": np.empty((0, 3), np.float32)}, range(0))
    builder.blocks = [valid for block in blocks if (valid := _drop_invalid(block, sources)).count]
    builder.dropped_count = len(rows) - sum(block.count for block in builder.blocks)
    return builder


def _plan_block(plan: ReadPlan, block: PackedBlock, sources: ColumnSources) -> None:
    reads: dict[tuple[str, StoredArray, bool], dict[int, NDArray[Any]]] = {}
    for name, columns in block.columns.items():
        for column, source in zip(columns, sources[name], strict=True):
            if isinstance(source, tuple) and column.code_bytes and not column.shares_codes:
                planes = reads.setdefault((name, source[0], column.code_bytes < 4), {})
                planes[source[1]] = block.get_codes(column)
    for (name, array, raw_codes), planes in reads.items():
        buffer = PlaneBuffer([*planes.values()], 1 if raw_codes else _get_full_scale(name, array))
        into = buffer, range(len(planes))
        plan.add_read(array, block.rows, [*planes], into=into, raw_codes=raw_codes)


def _drop_invalid(block: PackedBlock, sources: ColumnSources) -> PackedBlock:
    for name, columns in block.columns.items():
        for column, source in zip(columns, sources[name], strict=True):
            if isinstance(column.decoder, np.ndarray) and isinstance(source, tuple):
                # This raises for a code outside the lookup table.
                source[0].encoding.decode(block.get_codes(column).max(keepdims=True), source[1])
    masks = [
        find_valid_rows(name, block.decode(name))
        for name, extremes in block.extremes.items()
        if not find_valid_rows(name, extremes).all()
    ]
    if not masks or (is_valid := reduce(np.logical_and, masks)).all():
        return block
    return block.select(np.flatnonzero(np.broadcast_to(is_valid, block.count)))


def collect_blocks(
    sub_lod: SubLod, builder: SliceBuilder, row_offset: int, extra_fields: Iterable[str]
) -> Iterator[PackedBlock]:
    """Yield a sub-LOD's elements as blocks. Those of `extra_fields` that it lacks are zero."""
    blocks = builder.blocks
    if len(builder.rows):
        fields = _get_defaults(sub_lod) | builder.fields
        blocks = [pack_arrays(fields, builder.rows, run) for run in split_rows(len(builder.rows))]
    for block in blocks:
        rows, zeros = block.rows, dict.fromkeys(extra_fields, (PackedColumn(0, 0.0),))
        if row_offset or zeros.keys() - block.columns.keys():
            rows = (
                range(rows.start + row_offset, rows.stop + row_offset)
                if isinstance(rows, range)
                else rows + np.uint32(row_offset)
            )
            block = replace(block, rows=rows, columns={**zeros, **block.columns})
        _ = block.extremes, block.formats  # cached here, so that the drawing thread need not
        yield block
