"""Time-lapses of small nodes, whose slices share chunks."""

import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import stores
from support.reading import assert_same_geometry
from support.server import serve_directory

from luxar_blender.store.arrays import metadata_index
from luxar_blender.store.luxar.slicing.index import BlockIndex
from luxar_blender.store.scene import open_store
from luxar_blender.store.storage.directory import DirectoryStorage
from luxar_blender.store.storage.network import NetworkConfig
from luxar_blender.store.streaming.cache import SliceCache

STEP_COUNT = 30


@pytest.fixture(scope="module")
def store_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "a.luxar.zarr"
    return stores.write_kinds_over_time(path, STEP_COUNT, 700, ordering_method="morton")


@pytest.fixture(scope="module")
def single_chunk_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("single") / "a.luxar.zarr"
    return stores.write_kinds_over_time(path, STEP_COUNT, 9)


@pytest.fixture
def chunk_reads(monkeypatch):
    counts, read = Counter(), DirectoryStorage._read

    def read_and_count(storage, key, *arguments):
        counts[key] += "/c/" in key
        return read(storage, key, *arguments)

    monkeypatch.setattr(DirectoryStorage, "_read", read_and_count)
    return counts


def read_time_steps(store, kind, times):
    return [store.read(store.nodes[kind], store.slice({"time": time})) for time in times]


@pytest.mark.parametrize("kind", stores.KINDS)
@pytest.mark.parametrize("path_fixture", ["store_path", "single_chunk_path"])
def test_playback_reads_each_chunk_once(request, chunk_reads, kind, path_fixture):
    store = open_store(request.getfixturevalue(path_fixture))
    read_time_steps(store, kind, [0])
    chunk_reads.clear()
    assert all(geometry.count for geometry in read_time_steps(store, kind, range(1, STEP_COUNT)))
    assert max(chunk_reads.values(), default=0) <= 1


@pytest.mark.parametrize("kind", stores.KINDS)
def test_chunk_cache_does_not_change_random_access_results(store_path, monkeypatch, kind):
    times = np.random.default_rng(0).integers(STEP_COUNT, size=40).tolist()
    actual = read_time_steps(open_store(store_path), kind, times)
    monkeypatch.setattr(metadata_index, "_CHUNK_CACHE_BUDGET_BYTES", 0)
    for geometry, expected in zip(
        actual, read_time_steps(open_store(store_path), kind, times), strict=True
    ):
        assert_same_geometry(geometry, expected)


@pytest.mark.parametrize("budget_bytes", [0, 300_000, 1_000_000])
def test_chunk_cache_respects_budget(store_path, monkeypatch, budget_bytes):
    monkeypatch.setattr(metadata_index, "_CHUNK_CACHE_BUDGET_BYTES", budget_bytes)
    store = open_store(store_path)
    for kind in stores.KINDS:
        read_time_steps(store, kind, range(STEP_COUNT))
    sub_lods = [store.get_leaf_reader(store.nodes[kind]).base_group for kind in stores.KINDS]
    caches = [
        array.chunk_row_cache or {} for sub_lod in sub_lods for array in sub_lod._arrays.values()
    ]
    assert (
        bool(budget_bytes)
        <= sum(chunk_row.nbytes for cache in caches for chunk_row in cache.values())
        <= budget_bytes
    )


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.booleans(), min_size=1, max_size=12), st.integers(1, 9), st.integers(0, 8))
def test_block_index_returns_rows_of_selected_blocks(block_mask, block_size, padding):
    count = len(block_mask) * block_size - padding % block_size
    actual = BlockIndex({}, block_size, count).get_rows(np.array(block_mask), "")
    assert [*actual] == [row for row in range(count) if block_mask[row // block_size]]


def test_remote_nodes_are_prefetched_concurrently(store_path):
    requested_nodes, all_requested = set(), threading.Event()

    def block_until_all_requested(handler, key):
        requested_nodes.add(key.partition("/")[0])
        if requested_nodes >= {*stores.KINDS}:
            all_requested.set()
        return not all_requested.wait(10) and handler.send_reply(403) is None

    with serve_directory(store_path) as server:
        store = open_store(server.url, NetworkConfig(cache=None))
        server.intercept = block_until_all_requested
        (job,) = SliceCache().prefetch([[store.build_query(leaf) for leaf in store.root.children]])
        assert all(geometry.count for geometry in job.result().values())


def test_static_scene_caches_no_chunks(clean):
    store = open_store(clean)
    assert all(store.read(leaf).count for leaf in store.root.children)
    assert store.metadata_index.remaining_cache_bytes == metadata_index._CHUNK_CACHE_BUDGET_BYTES
