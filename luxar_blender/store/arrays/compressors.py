"""Decompresses chunks into exactly sized buffers, which bounds a corrupt chunk's memory use.

zarr's equivalent, `decode_with_limit`, is private, slower on small chunks and costly to import.
"""

import struct
import zlib
from collections.abc import Callable, Sequence
from itertools import accumulate, groupby

import numpy as np
from numpy.typing import NDArray

type Decompressor = Callable[[Sequence[bytes], NDArray[np.uint8]], None]
"""Fills each row of the array from one chunk, or raises one of `DECOMPRESSION_ERRORS`."""

DECOMPRESSION_ERRORS = (ValueError, RuntimeError, zlib.error)

_BLOSC_HEADER = struct.Struct("<2xBxIII")
"""Flags, uncompressed size, block size and compressed size. The block offsets follow."""
_BLOSC_MEMCPY_FLAG = 0x02
_BLOSC_SINGLE_BLOCK_OFFSET = _BLOSC_HEADER.size + 4


def _copy_uncompressed(chunks: Sequence[bytes], out: NDArray[np.uint8]) -> None:
    if any(len(chunk) != out.shape[1] for chunk in chunks):
        raise ValueError("wrong size")
    out[:] = np.frombuffer(b"".join(chunks), np.uint8).reshape(out.shape)


def _decompress_blosc(chunks: Sequence[bytes], out: NDArray[np.uint8]) -> None:
    """Merge chunks with equal headers into the blocks of one frame, decompressed in one call.

    Each call releases the GIL, and reacquiring it costs more than decompressing a small chunk.
    """
    from numcodecs.blosc import decompress

    size, row = out.shape[1], 0
    # Blosc does not validate its header, and would read past the end of a truncated file.
    for chunk in chunks:
        if len(chunk) < 16 or _BLOSC_HEADER.unpack_from(chunk)[1::2] != (size, len(chunk)):
            raise ValueError("wrong size")
    for _, group in groupby(chunks, lambda chunk: chunk[:12]):
        run = [*group]
        flags, _, block, _ = _BLOSC_HEADER.unpack_from(run[0])
        rows, row = out[row : row + len(run)], row + len(run)
        if flags & _BLOSC_MEMCPY_FLAG:
            _copy_uncompressed([chunk[_BLOSC_HEADER.size :] for chunk in run], rows)
        elif block == size and len(run) > 1:
            blocks = [chunk[_BLOSC_SINGLE_BLOCK_OFFSET:] for chunk in run]
            *starts, end = accumulate(map(len, blocks), initial=_BLOSC_HEADER.size + 4 * len(run))
            table = struct.pack(f"<{3 + len(run)}I", rows.size, size, end, *starts)
            decompress(b"".join([run[0][:4], table, *blocks]), rows.ravel())
        else:
            for chunk, target in zip(run, rows, strict=True):
                decompress(chunk, target)


def _decompress_zstd(chunks: Sequence[bytes], out: NDArray[np.uint8]) -> None:
    from numcodecs.zstd import decompress

    for chunk, target in zip(chunks, out, strict=True):
        # Zstd does not report the output size, but fails early if the buffer is too small.
        try:
            decompress(chunk, target[:-1])
        except DECOMPRESSION_ERRORS:
            decompress(chunk, target)
        else:
            raise ValueError("wrong size")


def _decompress_gzip(chunks: Sequence[bytes], out: NDArray[np.uint8]) -> None:
    for row, chunk in enumerate(chunks):
        stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with a gzip or a zlib header
        _copy_uncompressed([stream.decompress(chunk, out.shape[1] + 1)], out[row : row + 1])
        if not stream.eof:
            raise ValueError("truncated stream")


DECOMPRESSORS: dict[str | None, Decompressor] = {
    None: _copy_uncompressed,
    "blosc": _decompress_blosc,
    "zstd": _decompress_zstd,
    "gzip": _decompress_gzip,
    "zlib": _decompress_gzip,
}
