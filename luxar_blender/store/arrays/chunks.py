"""Reads the stored values of an array in batches of chunks."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import pairwise, product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core import limits, thread_pools
from ...core.attributes import format_value
from ...errors import StoreError
from ..storage.base import Storage
from .compressors import DECOMPRESSION_ERRORS
from .layout import ArrayLayout
from .metadata_index import join_key

_ABSENT_CHUNK_MARKER = 2**64 - 1
_CHECKSUM_BYTES = 4
_MAX_CACHED_SHARD_INDICES = 64


def _accumulate_lanes(values: NDArray[Any]) -> None:
    """Replace uint8 or uint16 `values`, which fill whole 64-bit words, by their prefix sums.

    `np.cumsum` is not vectorised, so it gets only the total of each word.
    """
    words, bits = values.view("<u8"), 8 * values.itemsize
    shifted = np.empty_like(words)
    for shift in (8, 16, 32)[values.itemsize - 1 :]:
        values += np.left_shift(words, shift, out=shifted).view(values.dtype)
    # With `out`, numpy would hold the GIL.
    totals = np.cumsum(np.right_shift(words, 64 - bits, out=shifted))[:-1]
    totals &= (1 << bits) - 1
    totals *= (2**64 - 1) // ((1 << bits) - 1)  # repeats the lowest lane in all
    values[8 // values.itemsize :] += totals.view(values.dtype)


def decode_delta(planes: NDArray[Any]) -> None:
    """Decode zigzag deltas along the last axis, in place and with wraparound."""
    padded = np.empty(planes.size + -planes.size % 8, f"u{planes.itemsize}")
    deltas = np.bitwise_and(planes, 1, out=padded[: planes.size].reshape(planes.shape))
    planes >>= 1
    np.bitwise_xor(np.negative(deltas, out=deltas), planes, out=deltas)
    # One flat prefix sum, minus its value at the start of each row.
    _accumulate_lanes(padded)
    row_offsets = np.zeros((*planes.shape[:-1], 1), planes.dtype)
    row_offsets.ravel()[1:] = deltas[..., -1].ravel()[:-1]
    np.subtract(deltas, row_offsets, out=planes)


def _verify_checksum(content: bytes) -> bytes:
    """Verify the trailing CRC-32C and return `content` without it."""
    from numcodecs import CRC32C

    return bytes(CRC32C(location="end").decode(content))


class AbsentChunk(NamedTuple):
    """A chunk that has no file, and the part of its array that reads as `fill_value`."""

    key: str
    rows: range
    columns: range
    fill_value: Any
    total_count: int
    """The number of chunks in the array."""


class ChunkReader:
    """Reads the chunks of one array. A chunk row is all chunks that cover the same array rows."""

    def __init__(self, storage: Storage, key: str, layout: ArrayLayout, error_context: str) -> None:
        self._storage = storage
        self.key = key
        self._layout = layout
        self._error_context = error_context
        self._shard_indices: dict[str, NDArray[np.uint64] | None] = {}
        self._exists = False
        self.validate_absent: Callable[[AbsentChunk], None] | None = None
        """Raises StoreError for a chunk that cannot hold the fill value."""
        self._validated: set[tuple[int, ...]] = set()
        itemsize = layout.codec_config.dtype.itemsize
        self._chunk_bytes = prod(layout.chunk_shape) * itemsize
        # This bounds every codec's worst-case expansion.
        self._max_file_bytes = self._chunk_bytes + self._chunk_bytes // 8 + 4096
        self.merges_reads = storage.merges_reads and not layout.shard
        """Whether a batch of chunks is fetched together."""
        self._trailing_grid_shape = [
            -(-n // c) for n, c in zip(layout.shape[1:], layout.chunk_shape[1:], strict=True)
        ]
        self.chunks_per_row = prod(self._trailing_grid_shape)
        self.values_per_chunk_row = prod(layout.chunk_shape) * self.chunks_per_row
        self.bytes_per_chunk_row = self.values_per_chunk_row * itemsize
        limits.check_limit(
            self.bytes_per_chunk_row, limits.MAX_CHUNK_BYTES, "bytes in a chunk", error_context
        )
        limits.check_limit(
            prod(layout.shard or ()), limits.MAX_SLICE_CHUNKS, "chunks in a shard", error_context
        )

    def read_chunk_rows(
        self, chunk_rows: Sequence[int], columns: Sequence[int], serialize_reads: bool
    ) -> NDArray[Any]:
        """Return (chunk rows, rows per chunk, ...) in any memory order; only `columns` are valid.

        `serialize_reads` reads the files under `thread_pools.serialize_file_reads`.
        """
        shape, chunk = self._layout.shape, self._layout.chunk_shape
        if chunk[1:] == shape[1:]:
            grid_indices = [
                (chunk_row, *(0,) * len(self._trailing_grid_shape)) for chunk_row in chunk_rows
            ]
            return self.read_chunks(
                grid_indices, serialize_reads, columns if len(shape) == 2 else ()
            )
        padded = [
            count * length
            for count, length in zip(self._trailing_grid_shape, chunk[1:], strict=True)
        ]
        out = np.empty((len(chunk_rows), chunk[0], *padded), self._layout.codec_config.dtype)
        for grid_index in product(*map(range, self._trailing_grid_shape)):
            window = (slice(i * n, (i + 1) * n) for i, n in zip(grid_index, chunk[1:], strict=True))
            out[:, :, *window] = self.read_chunks(
                [(chunk_row, *grid_index) for chunk_row in chunk_rows], serialize_reads
            )
        return out[:, :, *map(slice, shape[1:])]

    def read_chunks(
        self,
        grid_indices: Sequence[tuple[int, ...]],
        serialize_reads: bool,
        selected_columns: Sequence[int] = (),
    ) -> NDArray[Any]:
        """Return whole chunks, stacked along a new first axis."""
        codec_config, columns = self._layout.codec_config, self._layout.delta_columns
        buffer = np.empty((len(grid_indices), self._chunk_bytes), np.uint8)
        missing = self._decompress_into(grid_indices, buffer, serialize_reads)
        values: NDArray[Any] = buffer.view(codec_config.dtype)
        if columns:
            planes = values.reshape(len(grid_indices), columns, -1)
            decode_delta(
                planes[
                    :, min(selected_columns, default=0) : max(selected_columns, default=columns) + 1
                ]
            )
            values = planes.transpose(0, 2, 1)
        if missing:
            for row in missing:
                self._validate_absent_chunk(grid_indices[row])
            values[missing] = codec_config.fill_value
        return values.reshape(len(grid_indices), *self._layout.chunk_shape)

    def _validate_absent_chunk(self, grid_index: tuple[int, ...]) -> None:
        if not self.validate_absent or grid_index in self._validated:
            return
        layout = self._layout
        axes = zip(layout.shape, layout.chunk_shape, grid_index, strict=True)
        spans = [range(size)[index * length :][:length] for size, length, index in axes]
        rows, columns, *_ = *spans, range(1)
        total_count = -(-layout.shape[0] // layout.chunk_shape[0]) * self.chunks_per_row
        key = layout.codec_config.format_key(grid_index)
        self.validate_absent(
            AbsentChunk(key, rows, columns, layout.codec_config.fill_value, total_count)
        )
        self._validated.add(grid_index)

    def _decompress_into(
        self, grid_indices: Sequence[tuple[int, ...]], out: NDArray[np.uint8], serialize_reads: bool
    ) -> list[int]:
        """Decompress one chunk into each row of `out`; return the indices of absent chunks."""
        codec_config = self._layout.codec_config
        try:
            if self.merges_reads:
                self._storage.prefetch(map(self._get_file_key, grid_indices), self._max_file_bytes)
            with thread_pools.serialize_file_reads() if serialize_reads else nullcontext():
                chunks = [self._read_compressed(grid_index) for grid_index in grid_indices]
            if missing := [row for row, chunk in enumerate(chunks) if chunk is None]:
                self._check_exists()
            for before, after in pairwise([-1, *missing, len(grid_indices)]):
                if run := [chunk for chunk in chunks[before + 1 : after] if chunk is not None]:
                    codec_config.decompress(
                        [*map(_verify_checksum, run)] if codec_config.has_checksum else run,
                        out[before + 1 : after],
                    )
        except StoreError as error:
            raise StoreError(f"{self._error_context}: {error}") from error
        except DECOMPRESSION_ERRORS as error:
            if len(grid_indices) > 1:  # retry one by one to identify the corrupt chunk
                return [
                    row
                    for row, grid_index in enumerate(grid_indices)
                    if self._decompress_into([grid_index], out[row : row + 1], serialize_reads)
                ]
            self._storage.invalidate_cache()
            chunk = format_value(codec_config.format_key(grid_indices[0]))
            raise StoreError(
                f"{self._error_context}: chunk {chunk} is corrupt or cut short"
            ) from error
        return missing

    def _check_exists(self) -> None:
        """An absent chunk reads as the fill value, but an absent array means an incomplete copy."""
        self._exists = self._exists or any(
            self._storage.read(join_key(self.key, name), limits.MAX_METADATA_BYTES) is not None
            for name in ("zarr.json", ".zarray")
        )
        if not self._exists:
            raise StoreError("its files are missing; was the store copied in full?")

    def _get_file_key(self, grid_index: tuple[int, ...]) -> str:
        return join_key(self.key, self._layout.codec_config.format_key(grid_index))

    def _read_compressed(self, grid_index: tuple[int, ...]) -> bytes | None:
        layout, max_bytes = self._layout, self._max_file_bytes
        if not layout.shard:
            return self._storage.read(self._get_file_key(grid_index), max_bytes)
        shard_index, inner_index = zip(*map(divmod, grid_index, layout.shard), strict=True)
        key = self._get_file_key(shard_index)
        if (index := self._get_shard_index(key, layout.shard)) is None:
            return None
        offset, length = index[inner_index].tolist()
        if offset == length == _ABSENT_CHUNK_MARKER:
            return None
        return self._storage.read(key, max_bytes, slice(offset, offset + length)) or b""

    def _get_shard_index(self, key: str, shard: tuple[int, ...]) -> NDArray[np.uint64] | None:
        """Return the offset and length of each chunk in a shard."""
        indices = self._shard_indices
        if key not in indices:
            if len(indices) >= _MAX_CACHED_SHARD_INDICES:
                indices = self._shard_indices = {}
            size = 16 * prod(shard) + _CHECKSUM_BYTES * self._layout.index_checksum
            byte_range = slice(0, size) if self._layout.index_at_start else slice(-size, None)
            content = self._storage.read(key, size, byte_range)
            if content and self._layout.index_checksum:
                content = _verify_checksum(content)
            exists = content is not None
            indices[key] = (
                np.frombuffer(content or b"", "<u8").reshape(*shard, 2) if exists else None
            )
        return indices[key]
