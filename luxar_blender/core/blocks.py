"""Runs of points or splats in the layout that the GPU reads, with their values still quantised.

A block is one buffer with a plane of codes for each column of each attribute. It is uploaded as it
is. The CPU decodes only the rows that a tool asks for.
"""

import struct
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import thread_pools
from .quantisation import Dequantiser, Doubles

type Rows = range | NDArray[np.uint32]
"""Strictly ascending row indices."""
type IndexArray = NDArray[Any]
type Decoder = Dequantiser | NDArray[np.float32] | float | None
"""A formula, a lookup table, the value of a column without codes, or None for float32 codes."""

MAX_BLOCK_ROWS = 1 << 21
"""For the blocks that a store is read in."""
LARGE_BUFFER_BYTES = 1 << 20
_TEXTURE_ROW_BYTES = 1 << 16
"""A large buffer is padded to whole texture rows, so that it is uploaded without a copy."""
BYTE_COLOR = Dequantiser(0.0, 1.0, 255.0)
_FIRST_ENTRIES = {
    "positions": 0,
    "radii": 3,
    "amplitudes": 3,
    "colors": 4,
    "sharpness": 8,
    "scalars": 9,
    "harmonics": 8,  # only captures have them, and those have neither sharpness nor scalars
    "cholesky": 10,
}
_ENTRY_COUNT = 16
_CURVE_INDICES = {"log": 1, "signed_log": 2, "geolog": 3}
_TABLE_CURVE_INDEX = 4
_FORMAT = struct.Struct("=2i2f")
_TABLE_FORMAT = struct.Struct("=3i4x")


@dataclass(frozen=True, eq=False)
class PackedColumn:
    """The format of one component of an attribute."""

    code_bytes: int
    """1 or 2 for integer codes, 4 for float32, or 0 if `decoder` is the value of every row."""
    decoder: Decoder = None
    shares_codes: bool = False
    """Whether it has the codes of the previous column, with another lookup table."""
    offset: int = 0
    table_offset: int = 0
    """Both in bytes from the start of the buffer, and multiples of four."""

    def decode(self, codes: NDArray[Any]) -> NDArray[np.float32]:
        if isinstance(self.decoder, Dequantiser):
            with np.errstate(all="ignore"):  # overflowed values are dropped and counted later
                return self.decoder.decode(codes).astype(np.float32)
        return self.decoder.take(codes) if isinstance(self.decoder, np.ndarray) else codes

    def pack_format(self) -> bytes:
        """Return its entry as shaders/scene/lib/packed.glsl reads it."""
        decoder, flags = self.decoder, self.code_bytes
        if isinstance(decoder, np.ndarray):
            flags |= _TABLE_CURVE_INDEX << 4
            return _TABLE_FORMAT.pack(self.offset, flags, self.table_offset // 4)
        if not isinstance(decoder, Dequantiser):
            return _FORMAT.pack(self.offset * bool(flags), flags, decoder or 0.0, 0.0)
        flags |= _CURVE_INDICES.get(decoder.curve, 0) << 4 | decoder.zero_level << 8
        step = decoder.span / (decoder.max_code - decoder.zero_level)
        return _FORMAT.pack(self.offset, flags, decoder.low - step * decoder.zero_level, step)

    def has_same_format(self, other: Self) -> bool:
        return self.code_bytes == other.code_bytes and np.array_equal(
            np.asarray(self.decoder), np.asarray(other.decoder)
        )


@dataclass(frozen=True, eq=False)
class PackedBlock:
    """Elements in memory. The keys of `columns` are attribute names of a geometry."""

    buffer: NDArray[np.uint8]
    columns: Mapping[str, Sequence[PackedColumn]]
    rows: Rows
    """The stored row of each element."""

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def row_bytes(self) -> float:
        return self.buffer.nbytes / self.count

    @property
    def column_counts(self) -> Mapping[str, int]:
        """The number of columns of each attribute."""
        return {name: len(columns) for name, columns in self.columns.items()}

    @cached_property
    def extremes(self) -> Mapping[str, Doubles]:
        """(2, columns) limits of each attribute, with NaN propagated. Exact for the positions."""
        return {
            name: np.array([*map(self._measure_column, columns)], np.float64).T
            for name, columns in self.columns.items()
        }

    def _measure_column(self, column: PackedColumn) -> tuple[Any, Any]:
        codes = self.get_codes(column)
        first, last = codes.min(), codes.max()
        if isinstance(column.decoder, np.ndarray):
            values = column.decoder[first : int(last) + 1]
        elif isinstance(column.decoder, Dequantiser):
            # Values are monotonic from code 1 on.
            values = column.decode(np.array([first, min(max(first, 1), last), last]))
        else:
            return first, last
        return values.min(), values.max()

    @cached_property
    def formats(self) -> NDArray[np.int32]:
        """(17, 4): its entries of `PackedFormats` in shaders/scene/lib/packed_block.glsl."""
        entries = [PackedColumn(0, 0.0).pack_format()] * _ENTRY_COUNT
        entries[_FIRST_ENTRIES["colors"] + 3] = get_column(self, "colors", 3).pack_format()
        for name, columns in self.columns.items():
            # The planes of the harmonics are evenly spaced, so two entries locate them all.
            listed = columns[:2] if name == "harmonics" else columns
            for index, column in enumerate(listed, _FIRST_ENTRIES[name]):
                entries[index] = column.pack_format()
        entries.append(_TABLE_FORMAT.pack(self.count, len(self.columns.get("harmonics", ())), 0))
        return np.frombuffer(b"".join(entries), np.int32).reshape(-1, 4)

    def load(self) -> Self:
        return self

    def get_codes(self, column: PackedColumn) -> NDArray[Any]:
        """Return a view of a column's plane; a single float32 for a column without codes."""
        if not column.code_bytes:
            return np.array([column.decoder], np.float32)
        plane = self.buffer[column.offset :][: self.count * column.code_bytes]
        return plane.view("f4" if column.code_bytes == 4 else f"u{column.code_bytes}")

    def decode(self, name: str) -> NDArray[np.float32]:
        """Return (rows, columns) values of an attribute; one row if no column has codes."""
        columns = [column.decode(self.get_codes(column)) for column in self.columns[name]]
        return np.column_stack(np.broadcast_arrays(*columns))

    def select(self, indices: IndexArray) -> "PackedBlock":
        """Return a block with the elements at `indices`."""
        if isinstance(self.rows, range):
            rows = indices.astype(np.uint32) + np.uint32(self.rows.start)
        else:
            rows = self.rows[indices]
        block = allocate_block(self.columns, rows)
        for name, columns in self.columns.items():
            for source, target in zip(columns, block.columns[name], strict=True):
                if source.code_bytes and not source.shares_codes:
                    block.get_codes(target)[:] = self.get_codes(source)[indices]
        return block


@dataclass(frozen=True, eq=False)
class DeferredBlock:
    """Elements that stay in their store, described by its metadata and its spatial index."""

    count: int
    """An upper bound, since slicing may remove elements."""
    row_bytes: float
    column_counts: Mapping[str, int]
    extremes: Mapping[str, Doubles]
    """Outer limits of the positions, and of those other attributes for which they are known."""
    load: Callable[[], PackedBlock | None]
    """Reads the elements at each call, on any thread. Returns None if there are none."""


type Block = PackedBlock | DeferredBlock


def relocate_formats(formats: NDArray[np.int32], offsets: NDArray[np.integer]) -> None:
    """Update the stacked `formats` of blocks whose buffers start at the byte `offsets` of one."""
    columns = formats[:, :_ENTRY_COUNT]
    columns[..., 0] += offsets[:, None]
    columns[..., 2] += (columns[..., 1] >> 4 == _TABLE_CURVE_INDEX) * offsets[:, None] // 4


def expand_rows(rows: Rows) -> NDArray[np.uint32]:
    """Return row indices as an array."""
    return np.arange(rows.start, rows.stop, dtype=np.uint32) if isinstance(rows, range) else rows


def allocate_block(
    columns: Mapping[str, Sequence[PackedColumn]],
    rows: Rows,
    allocate: thread_pools.Allocator = thread_pools.allocate_private,
) -> PackedBlock:
    """Return a block with the formats of `columns`. The caller must fill its planes."""
    located: dict[str, list[PackedColumn]] = {name: [] for name in columns}
    size = offset = 0
    for name, formats in columns.items():
        for column in formats:
            if not column.shares_codes:
                offset, size = size, size + -(-len(rows) * column.code_bytes // 4) * 4
            located[name].append(replace(column, offset=offset, table_offset=size))
            size += column.decoder.nbytes if isinstance(column.decoder, np.ndarray) else 0
    buffer = allocate(
        size + -size % _TEXTURE_ROW_BYTES if size >= LARGE_BUFFER_BYTES else size or 4
    )
    for column in (column for formats in located.values() for column in formats):
        if isinstance(table := column.decoder, np.ndarray):
            buffer[column.table_offset :][: table.nbytes] = table.view(np.uint8)
    return PackedBlock(buffer, located, rows)


def split_rows(row_count: int) -> Iterator[slice]:
    """Yield runs of about equal length, one for each block of `row_count` rows."""
    step = -(-row_count // -(-row_count // MAX_BLOCK_ROWS))
    return (slice(start, start + step) for start in range(0, row_count, step))


def pack_arrays(attributes: Mapping[str, NDArray[Any]], rows: Rows, run: slice) -> PackedBlock:
    """Return a block for a `run` of decoded `attributes`, which have `rows` or a single row."""

    def get_format(values: NDArray[Any]) -> PackedColumn:
        column = PackedColumn(1, BYTE_COLOR) if values.dtype == np.uint8 else PackedColumn(4)
        return PackedColumn(0, float(column.decode(values)[0])) if len(values) == 1 else column

    planes = {
        name: np.atleast_2d((values[run] if len(values) > 1 else values).T)
        for name, values in attributes.items()
    }
    block = allocate_block({name: [*map(get_format, planes[name])] for name in planes}, rows[run])
    for name, columns in block.columns.items():
        for column, values in zip(columns, planes[name], strict=True):
            if column.code_bytes:
                block.get_codes(column)[:] = values
    return block


def count_columns(blocks: Iterable[Block]) -> dict[str, int]:
    """Return the greatest number of columns of each attribute."""
    widths: dict[str, int] = {}
    for block in blocks:
        for name, width in block.column_counts.items():
            widths[name] = max(widths.get(name, 0), width)
    return widths


def get_column(block: PackedBlock, name: str, index: int) -> PackedColumn:
    """Return a column of `block`. An absent alpha is 1, and any other absent value 0."""
    columns = block.columns.get(name, ())
    return columns[index] if index < len(columns) else PackedColumn(0, float(name == "colors"))


def merge_blocks(blocks: Sequence[PackedBlock]) -> PackedBlock:
    """Concatenate `blocks`. A column becomes float32 where their formats differ."""
    if len(blocks) == 1:
        return blocks[0]
    sources = {
        name: [[get_column(block, name, index) for block in blocks] for index in range(width)]
        for name, width in count_columns(blocks).items()
    }

    def get_format(columns: list[PackedColumn]) -> PackedColumn:
        is_common = all(map(columns[0].has_same_format, columns))
        return replace(columns[0], shares_codes=False) if is_common else PackedColumn(4)

    rows = np.concatenate([expand_rows(block.rows) for block in blocks])
    merged = allocate_block({name: [*map(get_format, sources[name])] for name in sources}, rows)
    for name, targets in merged.columns.items():
        for target, columns in zip(targets, sources[name], strict=True):
            plane = merged.get_codes(target)
            for block, column in zip(blocks, columns, strict=True):
                codes = block.get_codes(column)
                plane[: block.count] = column.decode(codes) if target.decoder is None else codes
                plane = plane[block.count :]
    return merged


def map_ahead[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `function` of each item in order, computing a bounded number ahead on threads."""
    pool = thread_pools.get_thread_pool("blocks", thread_pools.BLOCK_THREAD_COUNT)
    submitted = (pool.submit(function, item) for item in items)
    futures: deque[Future[R]] = deque(islice(submitted, thread_pools.BLOCK_THREAD_COUNT))
    try:
        while futures:
            futures[0].exception()  # waits
            futures.extend(islice(submitted, 1))
            yield futures.popleft().result()
    finally:
        for future in futures:
            future.cancel()


def select_from_blocks(selections: Iterable[tuple[Block, IndexArray]]) -> list[PackedBlock]:
    """Load each block, and return the selected elements of those that have any.

    An index beyond a deferred block's actual count selects nothing.
    """

    def select(selection: tuple[Block, IndexArray]) -> PackedBlock | None:
        block, indices = selection[0].load(), selection[1]
        return block and block.select(indices[indices < block.count])

    return [block for block in map_ahead(select, selections) if block and block.count]
