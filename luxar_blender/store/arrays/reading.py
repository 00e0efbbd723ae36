"""Reads selected rows and columns of arrays, in batches of chunks distributed over threads.

A batch is decompressed, decoded and reduced to its range while it is in the CPU cache, and written
directly to the output buffer, so peak memory stays close to the size of the result.

The slices of a small node share a few chunks, so from its second read on, an array caches the
decoded chunk rows of small reads.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...core import limits, thread_pools
from ...core.blocks import Rows
from ...errors import StoreError
from . import decode_lock
from .array import MAX_CACHED_CHUNK_ROWS, StoredArray
from .table import ReadBuffer

_BATCH_VALUES = 2**18
_MIN_THREADED_VALUES = 2**17
"""Below this many values per read, thread overhead exceeds the gain."""
_PREFETCH_BATCH_VALUES = 2**20
_PREFETCH_MIN_THREADED_VALUES = 2**23
"""Prefetches run concurrently, so each is fastest on one thread with large batches."""
_MIN_COLUMNWISE_ROWS = 2048
"""From this many rows per batch, numpy is faster column by column than on short rows."""


def compact_rows(rows: NDArray[Any]) -> Rows:
    """Return ascending row indices as a range if they are contiguous."""
    if not len(rows):
        return range(0)
    first, last = int(rows[0]), int(rows[-1])
    return range(first, last + 1) if last - first + 1 == len(rows) else rows.astype(np.uint32)


class ReadPlan:
    """Collects the reads of several arrays, then runs them together."""

    def __init__(
        self, progress: thread_pools.ReadProgress | None = None, use_cache: bool = True
    ) -> None:
        self._use_cache = use_cache
        self._progress = progress or thread_pools.ReadProgress()
        self._tasks: list[thread_pools.Task] = []
        self._value_count = 0
        self._is_remote = False

    def add_read(
        self,
        array: StoredArray,
        rows: Rows,
        columns: Sequence[int] | None = None,
        dtype: DTypeLike = np.float32,
        *,
        into: tuple[ReadBuffer, Sequence[int]] | None = None,
        raw_codes: bool = False,
    ) -> ReadBuffer:
        """Schedule a read of `rows` and `columns`. A uniform array yields a single row.

        `into` is an existing buffer and its target columns. `raw_codes` skips decoding.
        """
        limits.check_limit(len(rows), limits.MAX_SLICE_ROWS, "rows at once", array.error_context)
        columns = list(range(array.width) if columns is None else columns)
        if array.is_uniform:
            rows = range(min(len(rows), 1))
        chunk_rows = _find_chunk_rows(array, rows)
        buffer, target_columns = into or (
            ReadBuffer(np.empty((len(rows), len(columns)), dtype)),
            range(len(columns)),
        )
        if not len(rows) or not columns:
            return buffer
        decoder = _BatchDecoder(array, columns, buffer, list(target_columns), raw_codes)
        if array.inline_row is not None:
            buffer.write_rows(array.inline_row[:, columns], slice(None), list(target_columns))
            return buffer
        is_large_batch = self._progress.is_prefetch or array.is_remote
        batch_values = _PREFETCH_BATCH_VALUES if is_large_batch else _BATCH_VALUES
        is_repeat_read, array.was_read = array.was_read and self._use_cache, True
        fits_cache = len(chunk_rows) <= MAX_CACHED_CHUNK_ROWS and not array.is_uniform
        cache = array.chunk_row_cache if is_repeat_read and fits_cache else None
        is_cacheable = cache is not None
        step = (
            1
            if is_cacheable or (array.is_remote and not array.chunks.merges_reads)
            else max(batch_values // array.chunks.values_per_chunk_row, 1)
        )
        for first in range(0, len(chunk_rows), step):
            batch_chunk_rows = chunk_rows[first : first + step]
            self._tasks.append(
                partial(self._read_batch, decoder, rows, batch_chunk_rows, is_cacheable)
            )
        self._value_count += (
            0 if is_cacheable else len(chunk_rows) * array.chunks.values_per_chunk_row
        )
        self._progress.expected_row_count += len(rows)
        is_cached = cache is not None and all((index, raw_codes) in cache for index in chunk_rows)
        self._is_remote |= array.is_remote and not is_cached
        return buffer

    def add_task(self, task: thread_pools.Task) -> None:
        """Schedule another task, so that its requests overlap those of the reads."""
        self._tasks.append(task)

    def execute(self) -> None:
        tasks, self._tasks = self._tasks, []
        threshold = (
            _PREFETCH_MIN_THREADED_VALUES if self._progress.is_prefetch else _MIN_THREADED_VALUES
        )
        use_threads = self._is_remote or self._value_count >= threshold
        with decode_lock.release_decode_lock() if use_threads else nullcontext():
            thread_pools.run_tasks(
                tasks, self._progress, use_threads=use_threads, is_remote=self._is_remote
            )

    def _read_batch(
        self, decoder: "_BatchDecoder", rows: Rows, chunk_rows: Sequence[int], is_cacheable: bool
    ) -> None:
        rows_per_chunk = decoder.array.rows_per_chunk
        low, high = chunk_rows[0] * rows_per_chunk, (chunk_rows[-1] + 1) * rows_per_chunk
        source_rows: slice | NDArray[Any]
        if isinstance(rows, range):
            start, stop = max(low, rows.start), min(high, rows.stop)
            source_rows = slice(start - low, stop - low)
            target_rows = slice(start - rows.start, stop - rows.start)
        else:
            # With bounds of another dtype, numpy would cast all of `rows` for each search.
            bounds = np.uint32(low), np.uint32(min(high, limits.MAX_STORED_ROWS))
            target_rows = slice(*rows.searchsorted(bounds).tolist())
            if high - low == len(chunk_rows) * rows_per_chunk:
                source_rows = rows[target_rows] - bounds[0]
            else:
                chunk_row, row_offsets = np.divmod(rows[target_rows], rows_per_chunk)
                source_rows = np.searchsorted(chunk_rows, chunk_row) * rows_per_chunk + row_offsets
        if is_cacheable:
            decoder.copy_cached_rows(chunk_rows[0], source_rows, target_rows)
        else:
            serialize_reads = self._progress.is_prefetch and not decoder.array.is_remote
            stored = decoder.array.chunks.read_chunk_rows(
                chunk_rows, decoder.columns, serialize_reads
            )
            decoder.decode(
                stored.reshape(len(chunk_rows), rows_per_chunk, -1), source_rows, target_rows
            )
        self._progress.decoded_row_count += target_rows.stop - target_rows.start


def _find_chunk_rows(array: StoredArray, rows: Rows) -> Sequence[int]:
    """Return the indices of the chunk rows that contain `rows`."""
    if not len(rows):
        return []
    rows_per_chunk = array.rows_per_chunk
    chunk_rows: Sequence[int] = range(
        int(rows[0]) // rows_per_chunk, int(rows[-1]) // rows_per_chunk + 1
    )
    if len(chunk_rows) > 2 and not isinstance(rows, range):
        chunk_row = rows // rows_per_chunk
        chunk_rows = [chunk_rows[0], *chunk_row[1:][chunk_row[1:] != chunk_row[:-1]].tolist()]
    limits.check_limit(
        len(chunk_rows) * array.chunks.chunks_per_row,
        limits.MAX_SLICE_CHUNKS,
        "chunks",
        array.error_context,
    )
    limits.check_limit(
        len(chunk_rows) * array.chunks.bytes_per_chunk_row,
        limits.MAX_SLICE_BYTES,
        "bytes to unpack",
        array.error_context,
    )
    return chunk_rows


def _get_cached_chunk_row(array: StoredArray, chunk_row: int, raw_codes: bool) -> NDArray[Any]:
    """Return all columns of `chunk_row`, and mark it as most recently used."""
    cache = array.chunk_row_cache
    assert cache is not None
    if (columns := cache.pop((chunk_row, raw_codes), None)) is None:
        rows = range(len(array))[chunk_row * array.rows_per_chunk :][: array.rows_per_chunk]
        plan = ReadPlan(use_cache=False)
        dtype = array.stored_dtype if raw_codes else array.encoding.dtype
        buffer = ReadBuffer(np.empty((array.width, len(rows)), dtype).T)
        plan.add_read(array, rows, into=(buffer, range(array.width)), raw_codes=raw_codes)
        plan.execute()
        columns = buffer.values.T
    cache[chunk_row, raw_codes] = columns
    for oldest in [*cache][:-MAX_CACHED_CHUNK_ROWS]:
        cache.pop(oldest, None)
    return columns


class _BatchDecoder:
    """Decodes batches of selected columns of one array into a `ReadBuffer`."""

    def __init__(
        self,
        array: StoredArray,
        columns: list[int],
        buffer: ReadBuffer,
        target_columns: list[int],
        raw_codes: bool,
    ) -> None:
        self.array = array
        self.columns = columns
        self._buffer = buffer
        self._target_columns = target_columns
        self._raw_codes = raw_codes

    def copy_cached_rows(
        self, chunk_row: int, source_rows: slice | NDArray[Any], target_rows: slice
    ) -> None:
        """Copy `source_rows` from a cached chunk row."""
        cache = _get_cached_chunk_row(self.array, chunk_row, self._raw_codes)
        values = (
            cache[:, source_rows]
            if isinstance(source_rows, slice)
            else cache.take(source_rows, axis=1)
        )
        self._buffer.write_rows(
            values.take(self.columns, axis=0).T, target_rows, self._target_columns
        )

    def decode(
        self, stored: NDArray[Any], source_rows: slice | NDArray[Any], target_rows: slice
    ) -> None:
        """`stored` is (chunk rows, rows, columns); `source_rows` indexes its flattened rows."""
        array, encoding = self.array, self.array.encoding
        is_columnwise = target_rows.stop - target_rows.start >= _MIN_COLUMNWISE_ROWS
        target_rows = slice(None) if array.is_uniform else target_rows
        if len(array.shape) > 2:
            values = encoding.decode(stored.reshape(-1, *array.shape[1:])[source_rows])
            self._buffer.write_rows(values.reshape(len(values), -1), target_rows, slice(None))
        elif is_columnwise:
            for column, target in zip(self.columns, self._target_columns, strict=True):
                values = stored[:, :, 0 if encoding.width else column].ravel()[source_rows]
                self._buffer.write_rows(
                    values if self._raw_codes else array.decode(values, column), target_rows, target
                )
        else:
            values = stored.reshape(-1, stored.shape[2])[source_rows]
            values = values if encoding.width else values[:, self.columns]
            values = values if self._raw_codes else encoding.decode(values, self.columns)
            self._buffer.write_rows(values, target_rows, self._target_columns)


def read_array(array: StoredArray, rows: Rows | None = None) -> NDArray[Any]:
    """Return rows of an array, or all, in their decoded type and shape."""
    rows = range(len(array)) if rows is None else rows
    if len(rows) and not 0 <= rows[0] <= rows[-1] < len(array):
        raise StoreError(f"{array.error_context}: has no row {rows[-1]:,}")
    dtype, shape = array.encoding.dtype, array.shape[1:]
    limits.check_limit(
        len(rows) * array.width * dtype.itemsize,
        limits.MAX_TABLE_BYTES,
        "bytes",
        array.error_context,
    )
    values = read_buffer(array, rows, dtype=dtype).values
    return np.broadcast_to(values.reshape(len(values), *shape), (len(rows), *shape))


def read_buffer(
    array: StoredArray,
    rows: Rows,
    columns: Sequence[int] | None = None,
    dtype: DTypeLike = np.float32,
    progress: thread_pools.ReadProgress | None = None,
) -> ReadBuffer:
    """Read from one array immediately; see `ReadPlan.add_read`."""
    plan = ReadPlan(progress)
    buffer = plan.add_read(array, rows, columns, dtype)
    plan.execute()
    return buffer
