"""The interface of all storage backends."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from ...core import limits
from ...core.attributes import format_value
from ...errors import StoreError
from .modification_times import ModificationTimes

_INVALID_KEY_SEGMENTS = frozenset(("", ".", ".."))


class StoreChangedError(StoreError):
    """The store was replaced after it was opened, and must be reopened."""


class Storage(ABC):
    """A read-only, thread-safe mapping from keys to bytes."""

    name: str
    """The store's path or URL, for messages."""
    is_remote = False
    """Whether reads have network latency, and so should run concurrently."""
    merges_reads = False
    """Whether `prefetch` loads several files sooner than reading each would."""
    is_cheap_to_reopen = False
    """Whether another process can open it by `name` without downloading or extracting it."""
    modification_times: ModificationTimes | None = None
    """Those of the files read so far, if the files can be replaced one by one."""

    def read(self, key: str, max_bytes: int, byte_range: slice | None = None) -> bytes | None:
        """Return a file or its `byte_range` (from the end if negative); None if it is missing.

        More than `max_bytes` raises StoreError before reading. Errors omit the store's name.
        """
        if "\0" in key or not _INVALID_KEY_SEGMENTS.isdisjoint(key.split("/")):
            raise StoreError(f"{format_value(key)} is not a name inside the store")
        return self._read(key, max_bytes, byte_range)

    def has_file(self, key: str) -> bool:
        """Return whether a file exists. Backends override this with a cheaper test."""
        return self.read(key, limits.MAX_CHUNK_BYTES) is not None

    @abstractmethod
    def _read(self, key: str, max_bytes: int, byte_range: slice | None) -> bytes | None: ...

    @abstractmethod
    def list_directories(self, prefix: str) -> Iterable[str]:
        """Return the subdirectory names of `prefix`, which is empty or ends with a slash."""

    @abstractmethod
    def has_changed(self) -> bool:
        """Return whether the store was modified or replaced since it was opened."""

    def prefetch(self, keys: Iterable[str], max_bytes: int) -> None:  # noqa: B027
        """Load files of at most `max_bytes` each that are about to be read, if `merges_reads`."""

    def invalidate_cache(self) -> None:  # noqa: B027
        """Delete all cached files of this store, after one was found to be corrupt or stale."""

    def check_unchanged(self) -> None:
        """Call this after reading: newer chunks would decode incorrectly with the old metadata."""
        if self.has_changed():
            raise StoreChangedError(
                f"{self.name}: the store changed after it was opened; reload it"
            )
