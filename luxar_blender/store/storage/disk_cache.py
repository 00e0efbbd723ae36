"""An LRU disk cache for remote files. An I/O error is treated as a cache miss."""

import hashlib
import os
import threading
import uuid
from contextlib import suppress
from pathlib import Path

_SUFFIX = ".chunk"
_CHECKSUM_BYTES = 8


def _compute_digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _hash_file_name(text: str) -> str:
    """Hash `text`, so that no string from a store becomes part of a path."""
    return _compute_digest(text.encode(errors="replace")).hex()[:32]


class DiskCache:
    """The files of one version of one store. All stores under `root` share `budget_bytes`."""

    def __init__(self, root: Path, identity: str, budget_bytes: int) -> None:
        self._root = root
        self._directory = root / _hash_file_name(identity)
        self._budget_bytes = budget_bytes
        self._remaining_bytes = 0
        """Bytes that may be added before the cache size is recomputed."""
        self._lock = threading.Lock()

    def get(self, key: str) -> bytes | None:
        path = self._directory / f"{_hash_file_name(key)}{_SUFFIX}"
        with suppress(OSError):
            stored = path.read_bytes()
            checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == _compute_digest(content)[:_CHECKSUM_BYTES]:
                os.utime(path)
                return content
        return None

    def put(self, key: str, content: bytes) -> None:
        temporary_path = self._directory / f"{uuid.uuid4().hex}{_SUFFIX}"
        with suppress(OSError):
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._directory.mkdir(mode=0o700, exist_ok=True)
            temporary_path.write_bytes(_compute_digest(content)[:_CHECKSUM_BYTES] + content)
            temporary_path.replace(self._directory / f"{_hash_file_name(key)}{_SUFFIX}")
        with self._lock:
            self._remaining_bytes -= len(content) + _CHECKSUM_BYTES
            if self._remaining_bytes < 0:
                self._remaining_bytes = self._budget_bytes - self._prune()

    def clear(self) -> None:
        for path in self._directory.glob(f"*{_SUFFIX}"):
            with suppress(OSError):
                path.unlink()

    def _prune(self) -> int:
        """Evict least recently used files down to 80% of the budget; return the size in bytes."""
        files = []
        for path in self._root.glob(f"{'[0-9a-f]' * 32}/*{_SUFFIX}"):
            with suppress(OSError):
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size, path))
        total = sum(size for _, size, _ in files)
        for _, size, path in sorted(files):
            if total <= 0.8 * self._budget_bytes:
                break
            total -= size
            with suppress(OSError):
                path.unlink()
        return total
