"""Windows cannot replace or delete an open file, so a store must hold no handle between reads."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from .directory import get_file_signature


class ReopeningFile(io.BufferedIOBase):
    """A read-only file that is usable only inside `hold_open`. Concurrent readers share a handle.

    The position is not preserved between handles; `zipfile` seeks before every read.
    """

    _file: IO[bytes]

    def __init__(self, path: Path) -> None:
        self._path = path
        self._signature: tuple[int, int] | None = None
        self._reader_count = 0
        self._lock = threading.Lock()

    @contextmanager
    def hold_open(self) -> Iterator[None]:
        """Keep the file open. Raise OSError if it is no longer the original version."""
        with self._lock:
            if not self._reader_count:
                self._file = self._path.open("rb")
                signature = get_file_signature(self._file.fileno())
                self._signature = self._signature or signature
                if signature != self._signature:
                    self._file.close()
                    raise OSError("the store changed after it was opened; reload it")
            self._reader_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._reader_count -= 1
                if not self._reader_count:
                    self._file.close()

    def read(self, size: int | None = -1) -> bytes:
        return self._file.read(-1 if size is None else size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def seekable(self) -> bool:
        return True
