"""An in-memory cache of slices, with background prefetching."""

import threading
from collections import OrderedDict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import takewhile
from weakref import WeakValueDictionary

from ...core.geometry import Geometry
from ...core.thread_pools import (
    FETCH_THREAD_COUNT,
    LOCAL_PREFETCH_COUNT,
    MAX_WORKER_COUNT,
    ReadProgress,
    get_thread_pool,
)
from ...core.volume import Volume
from ...errors import StoreError
from ..model.nodes import SceneNode
from ..model.source import Query, SceneSource
from .prefetch_pool import PrefetchProcessPool, estimate_rows
from .read_job import ReadJob

_ENTRY_OVERHEAD_BYTES = 2048
"""The cost of a geometry besides its arrays, so that empty slices count against the budget."""
MIN_SUBSAMPLED_COUNT = 1 << 13
"""Smaller slices cost little, and would look wrong with elements missing."""
_MAX_ROW_BYTES = 56
_MAX_ESTIMATE_ERROR = 4
"""Below the limit by this factor, an estimate of a job's size is not checked against the index."""
_POLL_SECONDS = 0.05
_REMOTE_PREFETCH_COUNT = 4
_LOCAL_STEP_COUNT = max(LOCAL_PREFETCH_COUNT, MAX_WORKER_COUNT // 2, 1)
"""Enough concurrent prefetches that every worker has its next request pending."""


def get_geometry_bytes(geometry: Geometry) -> int:
    if isinstance(geometry, Volume):
        return _ENTRY_OVERHEAD_BYTES + sum(block.nbytes for block in geometry.preloaded_blocks)
    return _ENTRY_OVERHEAD_BYTES + (0 if geometry.is_deferred else geometry.byte_count)


class SliceCache:
    """An LRU cache. Equal queries give one geometry while it is cached or referenced anywhere."""

    def __init__(self, budget: int = 4 * 2**30) -> None:
        self._budget = budget
        self.max_resident_bytes = 4 * 2**30
        """If the slices of one job are larger, its points and splats are deferred."""
        self._lock = threading.Lock()
        self._lru_entries: OrderedDict[Query, tuple[Geometry, int]] = OrderedDict()
        self._weak_entries: WeakValueDictionary[Query, Geometry] = WeakValueDictionary()
        self._in_flight: dict[Query, tuple[threading.Event, ReadProgress]] = {}
        self._prefetch_jobs: dict[tuple[Query, ...], ReadJob] = {}
        self.process_pool = PrefetchProcessPool()
        """Replacing the pool terminates its processes."""
        self.used_bytes = 0
        """Bytes that the cache keeps alive."""

    @property
    def budget(self) -> int:
        return self._budget

    @budget.setter
    def budget(self, budget: int) -> None:
        with self._lock:
            self._budget = budget
            self._evict_to_budget()

    def peek(self, query: Query) -> Geometry | None:
        """Return the cached geometry, or None; never reads."""
        with self._lock:
            if query in self._lru_entries:
                self._lru_entries.move_to_end(query)
            return self._weak_entries.get(query)

    def get(self, query: Query, progress: ReadProgress | None = None) -> Geometry:
        """Return the cached geometry, wait for another thread's read, or read on this thread."""
        progress = progress or ReadProgress()
        while (geometry := self.peek(query)) is None:
            if progress.cancelled:
                raise CancelledError
            with self._claim_reads({query: progress}) as claimed:
                if claimed:
                    return self._insert_entry(query, self._read_query(query, progress), progress)
            if in_flight := self._in_flight.get(query):
                in_flight[0].wait(_POLL_SECONDS)
        return geometry

    def read_uncached(self, query: Query) -> Geometry:
        """Return the cached geometry, or else one that is not added to the cache."""
        return self.peek(query) or self._read_query(query, ReadProgress())

    def fetch(self, queries: Iterable[Query]) -> ReadJob:
        """Start reading, in order. A job with nothing to read is done at once."""
        return self._start_job(ReadJob(queries), is_prefetch=False)

    def prefetch(self, steps: Iterable[Sequence[Query]]) -> list[ReadJob]:
        """Prefetch `steps` in order, using up to half the budget.

        This replaces the previous call's list; steps on both continue. Errors are deferred until
        the step is requested.
        """
        previous_jobs = self._prefetch_jobs
        self._prefetch_jobs = {
            step: previous_jobs.get(step) or ReadJob(step, is_prefetch=True)
            for step in map(tuple, steps)
        }
        for step, job in previous_jobs.items():
            if step not in self._prefetch_jobs:
                # A step usually leaves the list because it is due, so in-flight reads finish.
                job.cancel(exempt=self._in_flight)
        for job in self._prefetch_jobs.values():
            if job.done and len(job.geometries) + len(job.errors) < len(job.progress_by_query):
                self._start_job(job, is_prefetch=True)
        return [*self._prefetch_jobs.values()]

    def evict(self, store: SceneSource | None = None, keep: Container[SceneNode] = ()) -> None:
        """Evict the slices of `store`, or of all stores, and cancel their prefetching."""

        def should_evict(query: Query) -> bool:
            return store in (None, query.store) and query.leaf not in keep

        self.prefetch(step for step in self._prefetch_jobs if not any(map(should_evict, step)))
        for query, (_, progress) in self._in_flight.copy().items():
            progress.cancelled = progress.cancelled or (
                progress.is_prefetch and should_evict(query)
            )
        with self._lock:
            for query in [*filter(should_evict, self._weak_entries)]:
                self._weak_entries.pop(query, None)
                self.used_bytes -= self._lru_entries.pop(query, (None, 0))[1]

    @contextmanager
    def _claim_reads(self, reads: Mapping[Query, ReadProgress]) -> Iterator[list[Query]]:
        """Yield the queries that this thread claimed. Other threads wait for them until exit."""
        done_event = threading.Event()
        claimed = [
            q
            for q in reads
            if self._in_flight.setdefault(q, (done_event, reads[q]))[0] is done_event
        ]
        try:
            yield [query for query in claimed if self.peek(query) is None]
        finally:
            for query in claimed:
                del self._in_flight[query]
            done_event.set()

    def _read_query(self, query: Query, progress: ReadProgress) -> Geometry:
        if query.subsample_step is None:
            return self._defer_if_too_large([query]).get(query) or query.read(progress)
        whole = replace(query, subsample_step=None)
        geometry = self.peek(whole) or self._try_defer(whole) or whole.read(progress)
        is_large = geometry.is_divisible and geometry.count >= MIN_SUBSAMPLED_COUNT
        return geometry.subsample(query.subsample_step) if is_large else geometry

    def _try_defer(self, query: Query) -> Geometry | None:
        if query.store.can_split(query.leaf):
            with suppress(StoreError):  # reading the query reports it
                return query.store.defer_geometry(query, self._read_part)
        return None

    def _defer_if_too_large(self, queries: Sequence[Query]) -> dict[Query, Geometry]:
        """Return deferred geometries if `queries` together exceed `max_resident_bytes`."""
        row_count = sum(estimate_rows(query) for query in queries if query.slabs is not None)
        if row_count * _MAX_ROW_BYTES * _MAX_ESTIMATE_ERROR <= self.max_resident_bytes:
            return {}
        deferred, total_bytes = {}, 0.0
        for query in queries:
            if geometry := self.peek(query) or self._try_defer(query):
                total_bytes += geometry.byte_count
                deferred[query] = geometry
        return deferred if total_bytes > self.max_resident_bytes else {}

    def _read_part(self, query: Query) -> Geometry:
        pool, progress = self.process_pool, ReadProgress(is_prefetch=True)
        reads = dict.fromkeys(pool.select_queries([query], True), progress)
        return pool.read_queries(reads).get(query) or query.read(progress)

    def _start_reading(self, job: ReadJob, queries: Sequence[Query]) -> None:
        """Defer `queries`, or read them in worker processes, where either applies."""
        reads = job.progress_by_query

        def insert_entries(geometries: Mapping[Query, Geometry], claimed: list[Query]) -> None:
            for query in filter(geometries.__contains__, claimed):
                job.geometries[query] = self._insert_entry(query, geometries[query], reads[query])

        deferred = self._defer_if_too_large([query for query in reads if not query.subsample_step])
        with self._claim_reads({query: reads[query] for query in deferred}) as claimed:
            insert_entries(deferred, claimed)
        selected = self.process_pool.select_queries(
            [query for query in queries if not (query in deferred or query.subsample_step)],
            any(progress.is_prefetch for progress in reads.values()),
        )
        with self._claim_reads({query: reads[query] for query in selected}) as claimed:
            insert_entries(self.process_pool.read_queries({q: reads[q] for q in claimed}), claimed)

    def _insert_entry(self, query: Query, geometry: Geometry, progress: ReadProgress) -> Geometry:
        size = get_geometry_bytes(geometry)
        with self._lock:
            self._weak_entries[query] = geometry
            if size <= self._budget and not progress.cancelled:
                self._lru_entries[query] = geometry, size
                self.used_bytes += size
                self._evict_to_budget()
        return geometry

    def _evict_to_budget(self) -> None:
        while self._lru_entries and self.used_bytes > self._budget:
            self.used_bytes -= self._lru_entries.popitem(last=False)[1][1]

    def _fits_prefetch_budget(self, job: ReadJob) -> bool:
        """Only earlier steps count, since threads may reach a later one first."""
        earlier_jobs = takewhile(lambda other: other is not job, [*self._prefetch_jobs.values()])
        return sum(other.bytes_read for other in earlier_jobs) < self._budget / 2

    def _start_job(self, job: ReadJob, is_prefetch: bool) -> ReadJob:
        job.geometries |= {
            q: cached for q in job.progress_by_query if (cached := self.peek(q)) is not None
        }
        missing = [query for query in job.progress_by_query if query not in job.geometries]
        pending = iter(missing)
        self.process_pool.start_if_needed(missing, is_prefetch)

        # Many threads hide network latency. With local files they would contend for the GIL.
        is_remote = any(query.store.is_remote for query in missing)
        large_leaf_count = sum(query.leaf.element_count >= 2**15 for query in missing)
        max_threads = (
            FETCH_THREAD_COUNT if is_remote else max(min(large_leaf_count, LOCAL_PREFETCH_COUNT), 1)
        )
        thread_count = min(max_threads, len(missing))

        def read_pending() -> None:
            for query in pending:
                try:
                    job.geometries[query] = self.get(query, job.progress_by_query[query])
                    job.bytes_read += get_geometry_bytes(job.geometries[query])
                except StoreError as error:
                    job.errors[query] = error.with_traceback(None)  # its frames hold arrays
                except CancelledError:
                    return

        def read_missing() -> None:
            if is_prefetch and not self._fits_prefetch_budget(job):
                return
            self._start_reading(job, missing)
            futures = [
                get_thread_pool(
                    "prefetch-leaf" if is_prefetch else "read-leaf", FETCH_THREAD_COUNT
                ).submit(read_pending)
                for _ in range(thread_count - 1 if is_remote or not is_prefetch else 0)
            ]
            read_pending()
            for future in futures:
                if not future.cancel():
                    future.result()

        if not is_prefetch:
            pool = get_thread_pool("read", FETCH_THREAD_COUNT)
        elif is_remote:
            pool = get_thread_pool("prefetch-remote", _REMOTE_PREFETCH_COUNT)
        else:
            pool = get_thread_pool("prefetch-local", _LOCAL_STEP_COUNT)
        job.futures = [pool.submit(read_missing)] if missing else []
        return job
