"""Detecting truncated video files, since Blender ignores FFmpeg's write errors.

FFmpeg writes nothing more after an error, and writes the index and the final sizes last. A
player may still open the rest, so decoding a frame would prove nothing.
"""

import os
from pathlib import Path
from typing import BinaryIO

_EBML_ID = b"\x1a\x45\xdf\xa3"
_SEGMENT_ID = b"\x18\x53\x80\x67"


def is_video_complete(path: Path) -> bool:
    """Return whether an MP4, QuickTime, Matroska or WebM file has the size that it declares."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        check = _is_matroska_complete if file.read(4) == _EBML_ID else _is_mp4_complete
        return check(file, path.stat().st_size)


def _is_mp4_complete(file: BinaryIO, file_size: int) -> bool:
    offset, box_types = 0, set()
    while offset < file_size:
        file.seek(offset)
        box_size = int.from_bytes(file.read(4))
        box_types.add(file.read(4))
        if box_size == 1:
            box_size = int.from_bytes(file.read(8))
        if box_size < 8:
            return False
        offset += box_size
    return offset == file_size and box_types >= {b"moov", b"mdat"}


def _is_matroska_complete(file: BinaryIO, file_size: int) -> bool:
    file.seek(_read_element_size(file), os.SEEK_CUR)
    segment_size = _read_element_size(file) if file.read(4) == _SEGMENT_ID else 0
    return segment_size > 0 and file.tell() + segment_size == file_size


def _read_element_size(file: BinaryIO) -> int:
    """Read an EBML integer, whose leading zero bits count its additional bytes."""
    first_byte = file.read(1)
    byte_count = 9 - int.from_bytes(first_byte).bit_length()
    return int.from_bytes(first_byte + file.read(byte_count - 1)) & ((1 << 7 * byte_count) - 1)
