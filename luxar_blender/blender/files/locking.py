"""Advisory locks, which the operating system releases when a process is killed."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ...core.filesystem import retry_while_in_use
from ...errors import LuxarError
from .images import create_parent_directory


@contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Raise LuxarError if another process holds the lock of `path`, and otherwise hold it."""
    try:
        lock_path = create_parent_directory(path) / f".{path.name[-64:]}.lock"
        file = retry_while_in_use(lambda: lock_path.open("ab"))
    except OSError as error:
        raise LuxarError(f"cannot write {path}: {error.strerror}") from error
    with file:
        if not _acquire_lock(file, lock_path):
            raise LuxarError(f"another process is rendering to {path}: wait, or change OUT")
        try:
            yield
        finally:
            if sys.platform == "win32":
                file.close()  # Windows cannot delete an open file
            with suppress(OSError):
                lock_path.unlink()


def _acquire_lock(file: BinaryIO, lock_path: Path) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The previous owner may have deleted the file since it was opened here.
        return os.path.samestat(os.fstat(file.fileno()), lock_path.stat())
    except (BlockingIOError, PermissionError, FileNotFoundError):
        return False
    except OSError:  # some cluster file systems have no locks
        return True
