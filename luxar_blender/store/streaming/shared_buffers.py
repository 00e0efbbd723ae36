"""Passes objects with large arrays from a worker process to its parent, through one file.

On Linux the file is anonymous memory: the worker decodes into extents of it, and the parent's
arrays are mappings of these. Elsewhere it is on disk, so the parent copies and frees each extent.
"""

import ctypes
import mmap
import os
import pickle
import sys
import tempfile
import weakref
from collections import defaultdict, deque
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.blocks import LARGE_BUFFER_BYTES

IS_ZERO_COPY = sys.platform == "linux"
_MIN_OUT_OF_BAND_BYTES = 1 << 15
_SPAN_ALIGNMENT = 64
_MAX_BACKED_FREE_EXTENTS = 4
"""Reusing an extent saves allocating its pages. Any further ones are returned to the system."""


class Extent(NamedTuple):
    offset: int
    length: int

    @property
    def capacity(self) -> int:
        """A power of two, so that extents of similar lengths are interchangeable."""
        return max(1 << (self.length - 1).bit_length(), mmap.ALLOCATIONGRANULARITY)


type Span = tuple[Extent, int, int]
"""An extent, and the start and length of a buffer in it."""


def create_shared_file() -> IO[bytes]:
    if IS_ZERO_COPY:  # not every build of Python has `os.memfd_create`
        descriptor = ctypes.CDLL(None).memfd_create(b"luxar", 1)  # MFD_CLOEXEC
        return os.fdopen(descriptor, "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


def _map_extent(file: IO[bytes], extent: Extent) -> mmap.mmap:
    if sys.platform != "linux":
        return mmap.mmap(file.fileno(), extent.length, offset=extent.offset)
    # Populating here spares the drawing thread the page faults.
    flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
    return mmap.mmap(file.fileno(), extent.length, flags, offset=extent.offset, trackfd=False)


def _get_address(buffer: Any) -> int:
    return int(np.frombuffer(buffer, np.uint8).ctypes.data)


class SharedBufferWriter:
    """The worker's side."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._file_size = file, 0
        self._free_offsets: dict[int, list[int]] = defaultdict(list)
        self._allocated: dict[int, tuple[Extent, NDArray[np.uint8]]] = {}
        """By address, the extents since the last `export`."""

    def release_extents(self, extents: list[Extent]) -> None:
        for extent in extents:
            self._free_offsets[extent.capacity].append(extent.offset)

    def allocate(self, byte_count: int) -> NDArray[np.uint8]:
        """Return a buffer that `export` does not copy, unless it is small."""
        if byte_count < LARGE_BUFFER_BYTES:
            return np.empty(byte_count, np.uint8)
        extent, buffer = self._allocate_extent(byte_count)
        self._allocated[_get_address(buffer)] = extent, buffer
        return buffer

    def _allocate_extent(self, byte_count: int) -> tuple[Extent, NDArray[np.uint8]]:
        extent = Extent(self._file_size, byte_count)
        if offsets := self._free_offsets[extent.capacity]:
            extent = Extent(offsets.pop(), byte_count)
        else:
            self._file_size += extent.capacity
            # On Windows `mmap` extends the file and rewinds the position shared with the parent.
            if sys.platform != "win32":
                self._file.seek(self._file_size - 1)
                self._file.write(b"\0")
                self._file.flush()
        return extent, np.frombuffer(_map_extent(self._file, extent), np.uint8)

    def export(self, value: object) -> list[Span]:
        """Return the spans of the pickle of `value`, and then of its large buffers."""
        buffers: list[memoryview] = []

        def is_in_band(buffer: pickle.PickleBuffer) -> bool:
            if not (is_small := buffer.raw().nbytes < _MIN_OUT_OF_BAND_BYTES):
                buffers.append(buffer.raw())
            return is_small

        payload = memoryview(pickle.dumps(value, 5, buffer_callback=is_in_band))
        buffers.insert(0, payload)
        spans: dict[int, Span] = {}
        starts, size = {}, 0
        for index, buffer in enumerate(buffers):
            if allocated := self._allocated.get(_get_address(buffer)):
                spans[index] = allocated[0], 0, buffer.nbytes
            else:
                starts[index] = size
                size += buffer.nbytes + -buffer.nbytes % _SPAN_ALIGNMENT
        extent, target = self._allocate_extent(size)
        for index, start in starts.items():
            target[start:][: buffers[index].nbytes] = buffers[index]
            spans[index] = extent, start, buffers[index].nbytes
        exported = {span[0] for span in spans.values()}
        self.release_extents([own for own, _ in self._allocated.values() if own not in exported])
        self._allocated = {}
        return [spans[index] for index in range(len(buffers))]


class SharedBufferReader:
    """The parent's side."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._released: deque[Extent] = deque()

    def load(self, spans: list[Span]) -> Any:
        """Return the value that `export` returned `spans` for."""
        buffers = {}
        for extent in {span[0] for span in spans}:
            mapping = _map_extent(self._file, extent)
            weakref.finalize(mapping, self._release_extent, extent).atexit = False
            buffer = np.frombuffer(mapping, np.uint8)
            buffers[extent] = buffer if IS_ZERO_COPY else buffer.copy()
        payload, *arrays = (buffers[extent][start:][:length] for extent, start, length in spans)
        return pickle.loads(payload.data, buffers=arrays)

    def _release_extent(self, extent: Extent) -> None:
        if sys.platform == "linux" and len(self._released) >= _MAX_BACKED_FREE_EXTENTS:
            with (
                suppress(OSError, ValueError),  # the file is closed once the worker has ended
                mmap.mmap(self._file.fileno(), extent.capacity, offset=extent.offset) as mapping,
            ):
                mapping.madvise(mmap.MADV_REMOVE)
        self._released.append(extent)

    def pop_released_extents(self) -> list[Extent]:
        """Return the extents that no array has used since the last call."""
        return [self._released.popleft() for _ in range(len(self._released))]
