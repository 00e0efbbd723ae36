"""Distributes reads over worker processes.

A slice has thousands of small chunks, and Blender's GPU calls hold the GIL, so threads make little
progress during playback.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace

from ...core.geometry import Geometry
from ...core.thread_pools import LOCAL_PREFETCH_COUNT, MAX_WORKER_COUNT, ReadProgress
from ..model.source import Query, QueryPart, WorkerSetup
from .worker_process import PROCESS_ERRORS, BatchResult, WorkerProcess, get_setups

PROCESS_COUNT = LOCAL_PREFETCH_COUNT
"""For steps of one batch. Larger ones get up to `MAX_WORKER_COUNT`."""
MIN_STEP_BYTES = 1 << 19
"""A smaller step does not repay the overhead of a request."""
BATCH_BYTES = 3 << 23
"""Points and splats are split into parts of this estimated size."""
_AWAITED_BATCH_BYTES = 1 << 23
"""Spreads a slice that is needed now over more workers."""
_MAX_UNSPLIT_BYTES = 1 << 27
"""Larger lines and meshes are read faster by several threads."""
_MIN_STATIC_BYTES = 1 << 30
"""From this size on, even a single read repays starting the processes."""
_LEAF_OVERHEAD_BYTES = 1 << 17
"""The fixed cost of reading a slice, as an equivalent number of bytes."""
_ROW_BYTES = 40
_PLANE_ROW_FRACTION = 0.1

start_eagerly = True
"""Whether workers start with the first slice, to be ready for playback, or only with playback."""


class PrefetchProcessPool:
    """Best effort: the caller reads, and reports the errors of, whatever a worker omits."""

    def __init__(self) -> None:
        self._workers: list[WorkerProcess] = []
        self._starters: list[threading.Thread] = []
        self._start_lock = threading.Lock()

    @property
    def workers(self) -> list[WorkerProcess]:
        """Those that are ready for requests."""
        return [worker for worker in self._workers if worker.is_alive]

    def start_if_needed(self, step: Iterable[Query], is_prefetch: bool) -> None:
        """Start workers if steps like `step` are large enough."""
        if not (is_prefetch or start_eagerly):
            return
        varying = (q for q in step if is_prefetch or len(q.store.dimensions) > len(q.displayed))
        eligible = [*filter(_is_eligible, varying)]
        if eligible and (size := sum(map(_estimate_bytes, eligible))) >= MIN_STEP_BYTES:
            self._start_workers(eligible, PROCESS_COUNT * -(-size // BATCH_BYTES))

    def _start_workers(self, queries: Iterable[Query], count: int) -> None:
        with self._start_lock:
            while len(self._starters) < min(count, MAX_WORKER_COUNT):
                arguments = (get_setups(queries),)
                thread = threading.Thread(target=self._start_worker, args=arguments, daemon=True)
                thread.start()
                self._starters.append(thread)

    def _start_worker(self, setups: dict[str, WorkerSetup]) -> None:
        with suppress(*PROCESS_ERRORS):
            self._workers.append(WorkerProcess(setups))

    def select_queries(self, step: Iterable[Query], is_prefetch: bool) -> list[Query]:
        """Return the queries of `step` that workers should read. This may wait for their start."""
        eligible = [*filter(_is_eligible, step)]
        size = sum(map(_estimate_bytes, eligible))
        is_large_step = is_prefetch and size > 2 * BATCH_BYTES  # threads would stall the drawing
        if is_large_step or size >= _MIN_STATIC_BYTES or any(query.part for query in eligible):
            self._start_workers(eligible, MAX_WORKER_COUNT)
            for thread in self._starters:
                thread.join()
        return eligible if size >= MIN_STEP_BYTES and self.workers else []

    def read_queries(self, reads: Mapping[Query, ReadProgress]) -> dict[Query, Geometry]:
        """Return the slices that the workers could read, of queries from `select_queries`."""
        is_prefetch = any(progress.is_prefetch for progress in reads.values())
        batch_bytes = (
            BATCH_BYTES
            if is_prefetch or len(self.workers) <= PROCESS_COUNT
            else _AWAITED_BATCH_BYTES
        )
        parts = {query: _split_query(query, batch_bytes) for query in reads}
        owners = {part: query for query in parts for part in parts[query]}
        results: dict[Query, list[Geometry]] = defaultdict(list)
        in_flight: deque[tuple[list[Query], Future[BatchResult]]] = deque()

        def collect_batch() -> None:
            batch, future = in_flight.popleft()
            for part, geometry in zip(batch, future.result() or (), strict=False):
                query = owners[part]
                results[query].append(geometry)
                reads[query].expected_row_count = len(parts[query])
                reads[query].decoded_row_count = len(results[query])

        remaining = (part for part in owners if not reads[owners[part]].cancelled)
        for batch in split_into_batches(remaining, batch_bytes):
            if workers := self.workers:
                worker = min(workers, key=lambda worker: len(worker.pending))
                in_flight.append((batch, worker.submit_batch(batch)))
            if len(in_flight) > 2 * len(workers):  # a submitted batch cannot be cancelled
                collect_batch()
        while in_flight:
            collect_batch()
        # A worker may have opened a newer version of a store.
        if any(store.has_changed() for store in {query.store for query in results}):
            return {}
        return {q: _join_parts(read) for q, read in results.items() if len(read) == len(parts[q])}


def split_into_batches(queries: Iterable[Query], batch_bytes: int) -> Iterator[list[Query]]:
    batch, total_bytes = list[Query](), 0
    for query in queries:
        size = _estimate_bytes(query)
        if batch and total_bytes + size > batch_bytes:
            yield batch
            batch, total_bytes = [], 0
        batch.append(query)
        total_bytes += size
    if batch:
        yield batch


def _split_query(query: Query, batch_bytes: int) -> list[Query]:
    count = -(-_estimate_bytes(query) // batch_bytes)
    if count == 1 or query.part or not query.store.can_split(query.leaf):
        return [query]
    return [replace(query, part=QueryPart(index, count)) for index in range(count)]


def _join_parts(parts: Sequence[Geometry]) -> Geometry:
    if len(parts) == 1:
        return parts[0]
    dropped_count = sum(part.dropped_count for part in parts)
    if blocks := [block for part in parts for block in part.blocks]:
        return parts[0].with_blocks(blocks, dropped_count=dropped_count)
    return replace(parts[0], dropped_count=dropped_count)


def _is_eligible(query: Query) -> bool:
    store, leaf = query.store, query.leaf
    if query.slabs is None or not store.can_read_in_worker(leaf):
        return False
    return store.can_split(leaf) or _estimate_bytes(query) < _MAX_UNSPLIT_BYTES


def estimate_rows(query: Query) -> float:
    """Assume that a leaf's elements are distributed uniformly along its hidden dimensions."""
    rows, bounds = float(query.leaf.element_count), query.leaf.bounds
    for column, _, half in query.slabs or ():
        if half and bounds is not None and column < bounds.shape[1]:
            rows /= 1 + float(abs(bounds[1, column] - bounds[0, column])) / (2 * half)
        else:
            rows *= _PLANE_ROW_FRACTION
    rows *= query.sub_lod_count / max(len(query.leaf.sub_lod_keys), 1)
    return rows / (query.part.part_count if query.part else 1)


def _estimate_bytes(query: Query) -> int:
    return _LEAF_OVERHEAD_BYTES + int(_ROW_BYTES * estimate_rows(query))
