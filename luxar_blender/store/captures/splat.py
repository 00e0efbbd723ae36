"""The `.splat` format: 32-byte records without a header."""

from pathlib import Path

import numpy as np

from .binary import RecordFile, check_complete, transpose_to_planes
from .packing import CaptureLayout, SplatRows, check_row_count, pack_capture
from .source import CapturePart, CaptureSource

_RECORD = np.dtype([("floats", "<f4", 6), ("bytes", "u1", 8)])
"""Position and scale; RGB, opacity and rotation."""


def open_file(path: Path) -> CaptureSource:
    return CaptureSource(path, _read_parts)


def _read_parts(path: Path, warnings: list[str]) -> list[CapturePart]:
    byte_count = path.stat().st_size
    row_count = -(-byte_count // _RECORD.itemsize)
    check_row_count(row_count, "the splat count")
    check_complete(byte_count, row_count, _RECORD.itemsize, "the file")

    def decode_rows(rows: slice) -> SplatRows:
        records = RecordFile(path, 0, _RECORD).read_rows(rows)
        floats, codes = map(transpose_to_planes, (records["floats"], records["bytes"]))
        opacities, colors = codes[3] / 255, codes[:3] / 255
        return SplatRows(floats[:3], floats[3:], codes[4:] - 128, opacities, colors, codes[:0])

    return [CapturePart(pack_capture(CaptureLayout(row_count, 0), decode_rows, warnings))]
