"""The modification times of the files that were read, which reveal an upload in progress."""

import threading
from collections.abc import Iterable
from math import inf
from typing import NamedTuple


class TimeSpan(NamedTuple):
    """In seconds since the epoch, by the storage's clock."""

    oldest: float
    newest: float


def merge_spans(spans: Iterable[TimeSpan | None]) -> TimeSpan | None:
    times = [time for span in spans for time in span or ()]
    return TimeSpan(min(times), max(times)) if times else None


def get_file_prefix(key: str) -> str:
    """Return a chunk's key without its grid index, which groups the chunks of one array."""
    return key.rstrip("0123456789./")


class ModificationTimes:
    """Thread-safe."""

    def __init__(self, root_time: float, open_time: float) -> None:
        self.root_time = root_time
        """When the root metadata was written."""
        self.has_late_write = False
        """Whether a file that was read had been written after the store was opened."""
        self._late_time = max(root_time, open_time)
        self._lock = threading.Lock()
        self._spans: dict[str, TimeSpan] = {}
        self._updated_prefixes: set[str] = set()

    def record(self, key: str, modification_time: float, now: float) -> None:
        # A time in the future comes from a wrong clock or time zone.
        if self._late_time < modification_time <= now:
            self.has_late_write = True
        prefix = get_file_prefix(key)
        with self._lock:
            oldest, newest = self._spans.get(prefix, (inf, -inf))
            if not oldest <= modification_time <= newest:
                self._spans[prefix] = TimeSpan(
                    min(oldest, modification_time), max(newest, modification_time)
                )
                self._updated_prefixes.add(prefix)

    def get_span(self, keys: Iterable[str]) -> TimeSpan | None:
        """Return the span of the files read that have the same prefix as any of `keys`."""
        return merge_spans(self._spans.get(get_file_prefix(key)) for key in keys)

    def reset_spans(self, keys: Iterable[str]) -> None:
        with self._lock:
            for key in keys:
                self._spans.pop(get_file_prefix(key), None)

    def pop_updated_prefixes(self) -> set[str]:
        """Return the prefixes whose spans have grown since the last call."""
        with self._lock:
            updated, self._updated_prefixes = self._updated_prefixes, set()
        return updated
