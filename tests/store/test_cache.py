"""The slice cache, its budget and its threads."""

import gc
import threading
import weakref
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest
from support.server import serve_directory

from luxar_blender.core import thread_pools
from luxar_blender.errors import StoreError
from luxar_blender.store.scene import open_store
from luxar_blender.store.storage.network import NetworkConfig
from luxar_blender.store.streaming.cache import SliceCache, get_geometry_bytes


@pytest.fixture
def steps(time_lapse):
    store = open_store(time_lapse)
    return [store.build_query(store.nodes["points"], store.slice({"time": t})) for t in range(40)]


def test_threads_share_one_instance(steps):
    cache = SliceCache()
    with ThreadPoolExecutor(8) as pool:
        geometries = [*pool.map(cache.get, [step for step in steps[:5] for _ in range(8)])]
    assert len({*geometries}) == 5 and cache.used_bytes == sum(
        map(get_geometry_bytes, {*geometries})
    )


def test_eviction_respects_budget_and_retains_referenced_slices(steps):
    size = get_geometry_bytes(steps[1].read())
    cache = SliceCache(3 * size)
    referenced, evicted_ref = cache.get(steps[0]), weakref.ref(cache.get(steps[1]))
    for step in steps[2:]:
        cache.get(step)
        assert cache.used_bytes <= 3 * size
    assert cache.get(steps[0]) is referenced and evicted_ref() is None
    assert [cache.peek(step) is not None for step in steps[-4:]] == [False, True, True, True]
    cache.budget = 0
    assert cache.used_bytes == 0 and cache.peek(steps[-1]) is None


def test_job_returns_all_slices_with_zero_budget(steps):
    cache = SliceCache(0)
    job = cache.fetch(steps)
    assert [job.result()[step].count for step in steps] == [5000] * 40 and job.progress == 1
    assert cache.fetch(steps).done


def test_prefetch_uses_half_the_budget(steps):
    cache = SliceCache(10 * get_geometry_bytes(steps[1].read()))
    jobs = cache.prefetch([step] for step in steps)
    assert all(job.wait(10) for job in jobs)
    is_cached = [cache.peek(step) is not None for step in steps]
    assert (
        all(is_cached[:5]) and sum(is_cached) <= 8
    )  # up to three more may have started on other threads


def test_later_prefetches_do_not_displace_earlier_steps(steps):
    cache = SliceCache(10 * get_geometry_bytes(steps[1].read()))
    assert all(job.wait(10) for job in cache.prefetch([step] for step in steps[1:]))
    first_job, *_ = cache.prefetch([step] for step in steps)
    assert first_job.wait(10) and cache.peek(steps[0]) is not None


def test_held_file_read_lock_does_not_block_prefetch(steps):
    cache = SliceCache()
    with thread_pools.serialize_file_reads():
        (job,) = cache.prefetch([steps[:1]])
        assert job.wait(10) and job.result()[steps[0]].count == 5000


def test_eviction_releases_the_store(clean):
    cache, store = SliceCache(), open_store(clean)
    queries = [store.build_query(leaf) for leaf in store.root.children]
    jobs = cache.prefetch([queries])
    assert all(job.wait(10) for job in jobs)
    cache.evict(store, keep={queries[0].leaf})
    assert [cache.peek(query) is not None for query in queries] == [True, False, False, False]
    cache.evict()
    store_ref = weakref.ref(store)
    del store, queries, jobs
    gc.collect()
    assert cache.used_bytes == 0 and store_ref() is None


def test_corrupt_node_does_not_fail_other_queries(copy):
    (copy / "lines/vertices/c/0/0").write_bytes(b"corrupt")
    store = open_store(copy)
    job = SliceCache().fetch(map(store.build_query, store.root.children))
    with pytest.raises(StoreError, match="node 'lines'"):
        job.result()
    assert [query.leaf.name for query in job.errors] == ["lines"] and len(job.geometries) == 3


def test_cancel_stops_reads_and_leaves_cache_usable(time_lapse):
    request_received, release = threading.Event(), threading.Event()
    with serve_directory(time_lapse) as server:
        store, cache = open_store(server.url, NetworkConfig(cache=None)), SliceCache()
        query = store.build_query(store.nodes["points"])
        server.intercept = lambda handler, key: request_received.set() or not release.wait(10)
        job = cache.fetch([query])
        assert request_received.wait(10) and not job.done and job.progress < 1
        job.cancel()
        release.set()
        with pytest.raises(CancelledError):
            job.result()
        assert not any("colors" in key for key in server.requests)
        assert cache.get(query).count == 5000


def test_get_reuses_in_flight_prefetch(time_lapse):
    request_received, release = threading.Event(), threading.Event()
    with serve_directory(time_lapse) as server:
        store, cache = open_store(server.url, NetworkConfig(cache=None)), SliceCache()
        query = store.build_query(store.nodes["points"])
        server.intercept = lambda handler, key: request_received.set() or not release.wait(10)
        (job,) = cache.prefetch([[query]])
        assert request_received.wait(10)
        cache.prefetch([])
        release.set()
        assert cache.get(query) is job.result()[query]
