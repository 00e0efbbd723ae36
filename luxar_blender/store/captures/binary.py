"""Reads fixed-size records from a file, and converts them to planes."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import StoreError

_TRANSPOSE_ROWS = 512
"""These rows of a wide table stay in the CPU's cache while each of their columns is read."""


class RecordFile(NamedTuple):
    """Consecutive records in a file. Thread-safe.

    It is not memory-mapped, since a writer that truncates the file would then crash the process.
    """

    path: Path
    offset: int
    dtype: np.dtype[Any]

    def read_rows(self, rows: slice) -> NDArray[Any]:
        records = np.empty(rows.stop - rows.start, self.dtype)
        with self.path.open("rb") as file:
            file.seek(self.offset + rows.start * self.dtype.itemsize)
            if file.readinto(records.view(np.uint8).data) != records.nbytes:
                raise StoreError(f"is truncated before row {rows.stop:,}")
        return records


def check_complete(available_bytes: int, row_count: int, row_bytes: int, field: str) -> None:
    """Raise StoreError if `available_bytes` cannot hold `row_count` rows of `field`."""
    if available_bytes < row_count * row_bytes:
        complete_count = max(available_bytes, 0) // max(row_bytes, 1)
        raise StoreError(f"is truncated: {field} has {complete_count:,} of {row_count:,} rows")


def transpose_to_planes(table: NDArray[Any], dtype: type[Any] = np.float32) -> NDArray[Any]:
    """Return a contiguous (columns, rows) copy of a (rows, columns) table."""
    planes = np.empty(table.shape[::-1], dtype)
    for start in range(0, len(table), _TRANSPOSE_ROWS):
        planes[:, start : start + _TRANSPOSE_ROWS] = table[start : start + _TRANSPOSE_ROWS].T
    return planes


def unpack_bit_fields(words: NDArray[np.uint32], widths: tuple[int, ...]) -> NDArray[np.float32]:
    """Return the lowest fields of `words`, most significant first, scaled to 0..1."""
    planes, shift = np.empty((len(widths), len(words)), np.float32), sum(widths)
    for plane, width in zip(planes, widths, strict=True):
        shift, mask = shift - width, (1 << width) - 1
        plane[:] = words >> shift & mask
        plane /= mask
    return planes
