"""Decodes the TIFF segments for which tifffile needs imagecodecs, a very large library."""

import io
import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR

from ..arrays.compressors import DECOMPRESSORS

_DECOMPRESSOR_NAMES = {
    COMPRESSION.ZSTD: "zstd",
    COMPRESSION.ADOBE_DEFLATE: "zlib",
    COMPRESSION.DEFLATE: "zlib",
}
_LONG_TYPE = 4
_HEADER_BYTES = 8
_JPEG_START = b"\xff\xd8"
_JPEG_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64" + bytes(5)
"""An APP14 segment. Without it, libjpeg takes three components for YCbCr."""


def can_decode_segments(page: Any) -> bool:
    """Return whether a page of whole bytes per sample is one for `decode_segments`."""
    if page.compression in (COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE):
        return bool(page.predictor == PREDICTOR.FLOATINGPOINT)  # tifffile decodes the others
    return page.compression in (COMPRESSION.LZW, COMPRESSION.ZSTD)


def can_decode_jpeg(page: Any) -> bool:
    """Return whether a page has complete JPEG segments of 8-bit grey, RGB or YCbCr."""
    sample_count = page.shaped[-1]
    return (
        page.compression == COMPRESSION.JPEG
        and page.bitspersample == 8
        and page.jpegheader is None
        and (sample_count == 3 or (sample_count == 1 and page.photometric != PHOTOMETRIC.YCBCR))
    )


def decode_jpeg(
    segment: bytes, tables: bytes | None, photometric: int, max_shape: Sequence[int]
) -> NDArray[np.uint8]:
    """Return a strip or tile as rows, columns and samples. YCbCr becomes RGB."""
    from PIL.JpegImagePlugin import JpegImageFile

    marker = _JPEG_RGB_MARKER if photometric == PHOTOMETRIC.RGB else b""
    # Both `tables` and `segment` have a start marker and an end marker, of two bytes each.
    stream = b"".join([_JPEG_START, marker, (tables or b"")[2:-2], segment[2:]])
    image = JpegImageFile(io.BytesIO(stream))
    if image.height > max_shape[0] or image.width > max_shape[1]:
        raise ValueError(f"a JPEG segment of {image.size} pixels exceeds its strip or tile")
    return np.atleast_3d(np.asarray(image))


def decode_segments(
    segments: Sequence[bytes],
    rows_per_segment: int,
    shape: tuple[int, int, int],
    dtype: np.dtype[Any],
    compression: COMPRESSION,
    predictor: int,
) -> NDArray[Any]:
    """Return the rows of consecutive strips or tiles, as `shape`: rows, columns and samples."""
    row_count, column_count, sample_count = shape
    row_bytes = column_count * sample_count * dtype.itemsize
    if compression == COMPRESSION.LZW:
        from PIL.TiffImagePlugin import TiffImageFile

        file = io.BytesIO(_wrap_in_tiff(segments, rows_per_segment, row_bytes, row_count))
        rows = np.asarray(TiffImageFile(file))
    else:
        rows = np.empty((row_count, row_bytes), np.uint8)
        decompress = DECOMPRESSORS[_DECOMPRESSOR_NAMES[compression]]
        for segment, first in zip(segments, range(0, row_count, rows_per_segment), strict=True):
            decompress([segment], rows[first : first + rows_per_segment].reshape(1, -1))
    if predictor == PREDICTOR.FLOATINGPOINT:
        # A row holds differences of bytes, and the most significant bytes of all values first.
        planes = rows.reshape(row_count, -1, sample_count).cumsum(axis=1, dtype=np.uint8)
        values = planes.reshape(row_count, dtype.itemsize, -1).transpose(0, 2, 1).copy()
        return values.view(dtype.newbyteorder(">")).reshape(shape)
    if predictor == PREDICTOR.HORIZONTAL:
        words = rows.view(f"{dtype.str[0]}u{dtype.itemsize}").reshape(shape)
        return words.cumsum(axis=1, dtype=f"u{dtype.itemsize}").view(dtype.newbyteorder("="))
    return rows.view(dtype).reshape(shape)


def _wrap_in_tiff(segments: Sequence[bytes], rows_per_strip: int, width: int, height: int) -> bytes:
    """Return a TIFF file with one byte per pixel, whose strips are `segments`."""
    count, lengths = len(segments), [*map(len, segments)]
    *offsets, end = accumulate(lengths, initial=_HEADER_BYTES + 8 * count)
    tags = (  # code, count, and the only value or the offset of several
        (256, 1, width),
        (257, 1, height),
        (258, 1, 8),  # bits per sample
        (259, 1, COMPRESSION.LZW),
        (262, 1, 1),  # zero is black
        (273, count, _HEADER_BYTES if count > 1 else offsets[0]),
        (278, 1, rows_per_strip),
        (279, count, _HEADER_BYTES + 4 * count if count > 1 else lengths[0]),
    )
    header = struct.pack(f"<2sHI{2 * count}I", b"II", 42, end, *offsets, *lengths)
    entries = (struct.pack("<HHII", code, _LONG_TYPE, *fields) for code, *fields in tags)
    return b"".join([header, *segments, struct.pack("<H", len(tags)), *entries, bytes(4)])
