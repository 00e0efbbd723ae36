"""Prefetching in worker processes."""

import gc
import os
import shutil
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import stores
from support.reading import assert_same_geometry
from support.server import serve_directory

from luxar_blender.errors import StoreError
from luxar_blender.store.model.source import Query
from luxar_blender.store.scene import open_store
from luxar_blender.store.storage.base import StoreChangedError
from luxar_blender.store.storage.network import NetworkConfig
from luxar_blender.store.streaming import prefetch_pool, shared_buffers
from luxar_blender.store.streaming.cache import SliceCache


@pytest.fixture
def cache(monkeypatch):
    monkeypatch.setattr(prefetch_pool, "PROCESS_COUNT", 1)
    monkeypatch.setattr(prefetch_pool, "MAX_WORKER_COUNT", 1)
    monkeypatch.setattr(prefetch_pool, "start_eagerly", True)
    monkeypatch.setattr(prefetch_pool, "MIN_STEP_BYTES", 0)
    return SliceCache()


@pytest.fixture
def store_path(time_lapse, tmp_path):
    return shutil.copytree(time_lapse, tmp_path / "zeitraffer ü.luxar.zarr")


def make_query(store, time_index, name="points"):
    return store.build_query(store.nodes[name], store.slice({"time": time_index}))


def fetch_slice(cache, query):
    return cache.fetch([query]).result()[query]


def open_and_wait_for_workers(cache, location):
    """Open a store, fetch one slice to start the pool, and wait for a worker."""
    store, deadline = open_store(location), time.monotonic() + 60
    fetch_slice(cache, make_query(store, 0))
    while not cache.process_pool.workers:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return store


def prefetch_slice(cache, query):
    (job,) = cache.prefetch([[query]])
    return job.result()[query]


@pytest.mark.parametrize("suffix", ["", ".zip"])
@pytest.mark.parametrize("max_batch_bytes", [1 << 27, 300_000], ids=["one batch", "two batches"])
def test_worker_process_result_matches_in_process_read(
    cache, monkeypatch, tmp_path, suffix, max_batch_bytes
):
    monkeypatch.setattr(prefetch_pool, "BATCH_BYTES", max_batch_bytes)
    store = open_and_wait_for_workers(
        cache, stores.write_kinds_over_time(tmp_path / f"a.luxar.zarr{suffix}", 2, 100)
    )
    expected = {(query := make_query(store, 1, kind)): query.read() for kind in stores.KINDS}
    assert len([*prefetch_pool.split_into_batches(expected, max_batch_bytes)]) == (
        2 if max_batch_bytes < 1 << 27 else 1
    )
    monkeypatch.delattr(Query, "read")
    (job,) = cache.prefetch([expected])
    for query, geometry in job.result().items():
        assert geometry.count and not geometry.positions.flags.writeable
        assert_same_geometry(geometry, expected[query])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_worker_process_does_not_import_zarr(cache, monkeypatch, store_path):
    store = open_and_wait_for_workers(cache, store_path)
    monkeypatch.delattr(Query, "read")
    assert prefetch_slice(cache, make_query(store, 1)).count == 5000
    libraries = Path(f"/proc/{cache.process_pool.workers[0].process.pid}/maps").read_text()
    assert "numcodecs" in libraries and "yaml" not in libraries, "importing zarr loads yaml"


@pytest.mark.parametrize("is_zero_copy", {False, shared_buffers.IS_ZERO_COPY})
def test_slice_is_joined_from_parts_in_shared_memory(cache, monkeypatch, tmp_path, is_zero_copy):
    monkeypatch.setattr(shared_buffers, "IS_ZERO_COPY", is_zero_copy)
    monkeypatch.setattr(prefetch_pool, "BATCH_BYTES", 500_000)
    path = stores.write_time_lapse(tmp_path / "a.luxar.zarr", 2, 30_000, ordering_method="morton")
    expected = (query := make_query(open_and_wait_for_workers(cache, path), 1)).read()
    monkeypatch.delattr(Query, "read")
    actual = prefetch_slice(cache, query)
    assert len(actual.blocks) == 3
    assert_same_geometry(replace(actual), replace(expected))


def test_shared_extent_is_reused_only_after_its_arrays_are_freed():
    with shared_buffers.create_shared_file() as file:
        writer = shared_buffers.SharedBufferWriter(file)
        reader = shared_buffers.SharedBufferReader(file)

        def transfer(value):
            writer.release_extents(reader.pop_released_extents())
            (buffer := writer.allocate(1 << 20))[:] = value
            return reader.load(writer.export((buffer, np.full(1 << 16, value))))

        kept = [transfer(value) for value in range(8)]
        size = file.seek(0, os.SEEK_END)
        del kept[1:]
        kept += [transfer(value) for value in range(1, 8)]
        assert file.seek(0, os.SEEK_END) == size
        assert all((array == value).all() for value in range(8) for array in kept[value])


def test_prefetched_mesh_slices_share_one_texture(cache, tmp_path):
    data = stores.mesh(90, 4) | {"colors": None, "uvs": stores.points(90, 2)["positions"]}
    data["vertices"][:, 3] = np.arange(90) // 30
    with stores.compile_store(
        path := tmp_path / "a.luxar.zarr", [*"xyz", stores.make_dimension("time", 3)]
    ) as scene:
        scene.add_mesh("mesh", **data, texture=np.zeros((4, 4, 3), np.uint8))
        scene.add_points("points", data["vertices"])
    store = open_and_wait_for_workers(cache, path)
    first, second = (
        prefetch_slice(cache, make_query(store, time_index, "mesh")) for time_index in (1, 2)
    )
    assert first.texture is not None and first.texture is second.texture


def test_pool_start_threshold_applies_to_total_size_of_nodes(cache, monkeypatch, tmp_path):
    started = threading.Event()
    monkeypatch.setattr(
        prefetch_pool.PrefetchProcessPool, "_start_worker", lambda *_: started.set()
    )
    monkeypatch.setattr(prefetch_pool, "MIN_STEP_BYTES", 1 << 19)
    store = open_store(stores.write_kinds_over_time(tmp_path / "a.luxar.zarr", 9, 30))
    for time_index in range(2, 9):
        fetch_slice(cache, make_query(store, time_index))
    assert not started.wait(0.1)
    cache.fetch(make_query(store, 1, kind) for kind in stores.KINDS).result()
    assert started.wait(10)


def test_corrupt_chunk_raises_store_error_and_worker_survives(cache, store_path):
    store = open_and_wait_for_workers(cache, store_path)
    for chunk in (store_path / "points/colors/c").rglob("0"):
        if chunk.is_file():
            status = chunk.stat()
            chunk.write_bytes(b"corrupt")
            os.utime(chunk, ns=(status.st_atime_ns, status.st_mtime_ns))  # not a new version
    with pytest.raises(StoreError, match=r"node 'points'.*corrupt"):
        prefetch_slice(cache, make_query(store, 5))
    assert len(cache.process_pool.workers) == 1


@pytest.mark.parametrize(
    "is_open_in_worker", [False, True], ids=["new to the worker", "open in the worker"]
)
def test_replaced_store_raises_store_changed(cache, store_path, is_open_in_worker):
    store = open_and_wait_for_workers(cache, store_path)
    if is_open_in_worker:
        prefetch_slice(cache, make_query(store, 1))
    shutil.rmtree(store_path)
    stores.write_time_lapse(store_path, 40, 70)
    with pytest.raises(StoreChangedError):
        prefetch_slice(cache, make_query(store, 2))
    store = open_and_wait_for_workers(cache, store_path)
    assert [
        prefetch_slice(cache, make_query(store, time_index)).count for time_index in (2, 3)
    ] == [70, 70]


def test_prefetch_continues_after_worker_is_killed(cache, store_path):
    store = open_and_wait_for_workers(cache, store_path)
    cache.process_pool.workers[0].process.kill()
    for time_index in (1, 2):
        assert_same_geometry(
            prefetch_slice(cache, make_query(store, time_index)),
            make_query(store, time_index).read(),
        )
    assert not cache.process_pool.workers


def test_collected_pool_terminates_workers_and_removes_files(
    cache, store_path, monkeypatch, tmp_path
):
    monkeypatch.setattr("tempfile.tempdir", str(directory := tmp_path / "temporary"))
    directory.mkdir()
    prefetch_slice(cache, make_query(open_and_wait_for_workers(cache, store_path), 1))
    process = cache.process_pool.workers[0].process
    cache.process_pool = prefetch_pool.PrefetchProcessPool()
    gc.collect()
    assert process.poll() is not None and not any(directory.iterdir())


def test_static_and_remote_stores_start_no_workers(cache, monkeypatch, clean, time_lapse):
    started = []
    monkeypatch.setattr(prefetch_pool.PrefetchProcessPool, "_start_worker", started.append)
    store = open_store(clean)
    assert fetch_slice(cache, store.build_query(store.nodes["points"])).count
    with serve_directory(time_lapse) as server:
        assert fetch_slice(
            cache, make_query(open_store(server.url, NetworkConfig(cache=None)), 0)
        ).count
    assert not started


def test_lazy_pool_starts_on_first_prefetch(cache, monkeypatch, time_lapse):
    started, store = threading.Event(), open_store(time_lapse)
    monkeypatch.setattr(
        prefetch_pool.PrefetchProcessPool, "_start_worker", lambda *_: started.set()
    )
    monkeypatch.setattr(prefetch_pool, "start_eagerly", False)
    fetch_slice(cache, make_query(store, 0))
    assert not started.wait(0.1)
    prefetch_slice(cache, make_query(store, 1))
    assert started.wait(10)
