"""Progress, completion and cancellation of a set of reads."""

from collections.abc import Container, Iterable
from concurrent.futures import CancelledError, Future, wait

from ...core.geometry import Geometry
from ...core.thread_pools import ReadProgress
from ...errors import StoreError
from ..model.source import Query

_INTERRUPT_POLL_SECONDS = 0.1
"""On Windows, Ctrl-C does not interrupt a wait for a lock."""


class ReadJob:
    """Reads running on threads. It references its results regardless of the cache's budget."""

    def __init__(self, queries: Iterable[Query], is_prefetch: bool = False) -> None:
        self.geometries: dict[Query, Geometry] = {}
        """Filled as reads finish. Lookups are safe; do not iterate before the job is done."""
        self.errors: dict[Query, StoreError] = {}
        self.progress_by_query = {query: ReadProgress(is_prefetch) for query in queries}
        self.futures: list[Future[None]] = []
        self.bytes_read = 0
        """The size of the geometries that were not cached."""

    @property
    def done(self) -> bool:
        return all(future.done() for future in self.futures)

    @property
    def progress(self) -> float:
        """From 0 to 1, with each leaf weighted by its size."""
        finished = total = 0.0
        for query, query_progress in self.progress_by_query.items():
            weight = query.leaf.element_count + 1
            is_finished = query in self.geometries or query in self.errors
            finished = finished + weight * (1.0 if is_finished else query_progress.fraction)
            total = total + weight
        return finished / total if total else 1.0

    def cancel(self, exempt: Container[Query] = ()) -> None:
        """Request cancellation of all queries not in `exempt`, without waiting."""
        for query, query_progress in self.progress_by_query.items():
            query_progress.cancelled = query_progress.cancelled or query not in exempt

    def wait(self, timeout: float | None = None) -> bool:
        """Wait up to `timeout` seconds and return whether the job is done. Ctrl-C cancels it."""
        try:
            while timeout is None and wait(self.futures, _INTERRUPT_POLL_SECONDS).not_done:
                pass
            return not wait(self.futures, timeout).not_done
        except KeyboardInterrupt:
            self.cancel()
            raise

    def result(self) -> dict[Query, Geometry]:
        """Wait, then return every geometry, or raise the first error or CancelledError."""
        self.wait()
        for future in self.futures:
            future.result()
        for query in self.progress_by_query:
            if query not in self.geometries:
                raise self.errors.get(query) or CancelledError
        return self.geometries
