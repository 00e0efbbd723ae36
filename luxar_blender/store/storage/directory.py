"""A store in a local directory.

A slice reads hundreds of small files. System calls are slow on a cluster or in a sandbox, and each
releases the GIL, so a chunk takes only four: open, fstat, read and close.
"""

import errno
import os
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from ...core import filesystem, limits
from ...core.attributes import format_value
from ...errors import StoreError
from .base import Storage
from .locations import ROOT_FILES
from .modification_times import ModificationTimes

_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
"""Without O_NONBLOCK, a named pipe would block the read."""
_SCAN_THRESHOLD = 40
"""After this many subdirectories were checked for links, one `scandir` checks the rest."""
_MAX_SCANNED_ENTRIES = 200_000
_MAX_CACHED_DIRECTORIES = 20_000


def get_file_signature(file: Path | int) -> tuple[int, int] | None:
    """Return (mtime, size), to detect replacement. Inodes are unstable on network file systems."""
    try:
        status = os.stat(file)  # noqa: PTH116  (also takes a descriptor)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


class DirectoryStorage(Storage):
    """Rejects links whose target is outside the directory."""

    is_cheap_to_reopen = True
    modification_times: ModificationTimes

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        path = filesystem.extend_path(path)
        self._root = str(filesystem.resolve_path(path))
        self._verified_directories: set[str] = set()
        self._verified_child_counts: Counter[str] = Counter()
        self._link_free_directories: set[str] = set()
        root_files = [path / name for name in ROOT_FILES if (path / name).exists()]
        self._signatures = {file: get_file_signature(file) for file in root_files}
        # The first of ROOT_FILES that exists holds the consolidated metadata.
        root_time = next(filter(None, self._signatures.values()), (0, 0))[0] / 1e9
        self.modification_times = ModificationTimes(root_time, time.time())

    def _read(self, key: str, max_bytes: int, byte_range: slice | None) -> bytes | None:
        try:
            descriptor = self._open_file(key)
            try:
                status = os.fstat(descriptor)
                self.modification_times.record(key, status.st_mtime, time.time())
                start, stop, _ = (byte_range or slice(None)).indices(status.st_size)
                limits.check_limit(stop - start, max_bytes, "bytes", format_value(key))
                if start:
                    os.lseek(descriptor, start, os.SEEK_SET)
                return os.read(descriptor, max(stop - start, 0))
            finally:
                os.close(descriptor)
        except (FileNotFoundError, NotADirectoryError):
            decomposed = unicodedata.normalize("NFD", key)  # macOS copies use decomposed names
            return None if decomposed == key else self._read(decomposed, max_bytes, byte_range)
        except (OSError, ValueError, RecursionError) as error:
            raise StoreError(f"cannot read {format_value(key)}: {error}") from error

    def has_file(self, key: str) -> bool:
        return os.path.isfile(self._get_path(key))  # noqa: PTH113  (Path is slower)

    def _get_path(self, key: str) -> str:
        return filesystem.extend_path(f"{self._root}/{key}")

    def _open_file(self, key: str) -> int:
        if filesystem.IS_WINDOWS and (
            filesystem.ILLEGAL_ON_WINDOWS.search(key)
            or filesystem.is_reserved_name(key.rpartition("/")[2])
        ):
            # Such a file would look like an omitted chunk, or be a device such as CON.
            raise StoreError(
                f"{format_value(key)} is not a valid file name on Windows; "
                "open the store as a zip, without unpacking it"
            )
        self._verify_directory(key.rpartition("/")[0])
        if _NO_FOLLOW:
            try:
                return os.open(self._get_path(key), _OPEN_FLAGS | _NO_FOLLOW)
            except OSError as error:
                if error.errno != errno.ELOOP:
                    raise
        self._check_link(key)
        return os.open(self._get_path(key), _OPEN_FLAGS)

    def _verify_directory(self, directory: str) -> None:
        """Raise StoreError unless `directory` and its ancestors resolve inside the store."""
        parent = directory.rpartition("/")[0]
        if (
            not directory
            or directory in self._verified_directories
            or (parent in self._link_free_directories and "\\" not in directory)
        ):
            return
        self._verify_directory(parent)
        self._check_link(directory)
        if len(self._verified_directories) > _MAX_CACHED_DIRECTORIES:
            self._verified_directories, self._verified_child_counts = set(), Counter()
        self._verified_directories.add(directory)
        self._verified_child_counts[parent] += 1
        if self._verified_child_counts[parent] == _SCAN_THRESHOLD:
            with os.scandir(self._get_path(parent)) as entries:
                links = [
                    entry.is_symlink() or entry.is_junction()
                    for entry in islice(entries, _MAX_SCANNED_ENTRIES)
                ]
            if len(links) < _MAX_SCANNED_ENTRIES and not any(links):
                self._link_free_directories.add(parent)

    def _check_link(self, key: str) -> None:
        path = self._get_path(key)
        is_link = os.path.islink(path) or os.path.isjunction(path)  # noqa: PTH114  (Path is slower)
        if is_link or "\\" in key:  # a backslash is a path separator on Windows
            target = Path(path).resolve()
            if not target.is_relative_to(self._root):
                raise StoreError(f"{format_value(key)} is a link that leads out of the store")
            if is_link and not target.exists():
                raise StoreError(f"{format_value(key)} is a link to a file that is missing")

    def list_directories(self, prefix: str) -> Iterable[str]:
        try:
            with os.scandir(self._get_path(prefix)) as entries:
                return sorted(entry.name for entry in entries if entry.is_dir())
        except OSError as error:
            raise StoreError(f"cannot list {format_value(prefix)}: {error.strerror}") from error

    def has_changed(self) -> bool:
        return self.modification_times.has_late_write or any(
            get_file_signature(file) != signature for file, signature in self._signatures.items()
        )
