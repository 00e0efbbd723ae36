"""HTTP stores, on loopback servers that these tests start."""

import shutil
import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import trustme
from support import stores
from support.reading import assert_same_leaves, read_all_leaves, rewrite_array
from support.server import serve_directory

from luxar_blender.errors import StoreError
from luxar_blender.store.scene import open_store
from luxar_blender.store.storage.base import StoreChangedError
from luxar_blender.store.storage.disk_cache import DiskCache
from luxar_blender.store.storage.network import NetworkConfig

CHUNK_KEY = "copy.luxar.zarr/points/positions/c/0/0"


@pytest.fixture
def network(tmp_path):
    return NetworkConfig(cache=tmp_path / "cache", backoff=0.001, retries=2)


@pytest.fixture
def server(copy):
    with serve_directory(copy.parent) as server:
        server.store = f"{server.url}/{copy.name}"
        yield server


def intercept_chunk(server, action):
    server.intercept = lambda handler, key: key == CHUNK_KEY and (action(handler) or True)


def test_url_variants_open_the_same_store(server, network, expected, copy):
    shutil.make_archive(copy, "zip", copy)
    shutil.copytree(copy, copy.parent / "é 胚")
    for url in (
        server.store,
        f"{server.store}/",
        f"{server.store}/zarr.json",
        f"{server.store}.zip?a=1",
        f"{server.url}/é 胚",
        f"{server.url}/%C3%A9%20%E8%83%9A",
    ):
        assert_same_leaves(read_all_leaves(url, network), expected)


def test_zarr_v2_requires_consolidated_metadata(server, network):
    path = stores.write_all_kinds(server.directory / "old.luxar.zarr", zarr_format=2)
    assert_same_leaves(read_all_leaves(f"{server.url}/{path.name}", network), read_all_leaves(path))
    (path / ".zmetadata").unlink()
    with pytest.raises(StoreError, match="no consolidated metadata"):
        open_store(f"{server.url}/{path.name}", network)


@pytest.mark.parametrize("ranges", [True, False])
def test_shards_are_read_with_or_without_range_requests(server, network, copy, expected, ranges):
    server.supports_ranges = ranges
    rewrite_array(copy, "points/positions", chunks=(50, 3), shards=(200, 3))
    assert_same_leaves(read_all_leaves(server.store, network), expected)


def test_second_open_downloads_only_metadata(server, network, expected):
    read_all_leaves(server.store, network)
    server.bytes_sent = 0
    assert_same_leaves(read_all_leaves(server.store, network), expected)
    assert server.bytes_sent == (server.directory / "copy.luxar.zarr/zarr.json").stat().st_size
    for file in network.cache.rglob("*.chunk"):
        file.write_bytes(file.read_bytes()[:-1])
    assert_same_leaves(read_all_leaves(server.store, network), expected)


def test_archive_is_refetched_only_if_changed_or_cache_is_corrupt(
    server, network, copy, time_lapse
):
    def read_and_detect_download(store):
        server.bytes_sent = 0
        assert_same_leaves(read_all_leaves(f"{server.store}.zip", network), read_all_leaves(store))
        return server.bytes_sent > 0

    shutil.make_archive(copy, "zip", copy)
    assert [read_and_detect_download(copy), read_and_detect_download(copy)] == [True, False]
    max(network.cache.rglob("*.chunk"), key=lambda file: file.stat().st_size).write_bytes(b"")
    assert [read_and_detect_download(copy), read_and_detect_download(copy)] == [True, False]
    shutil.make_archive(copy, "zip", time_lapse)
    assert [read_and_detect_download(time_lapse), read_and_detect_download(time_lapse)] == [
        True,
        False,
    ]


def test_https_needs_a_trusted_certificate(copy, network, expected, monkeypatch, tmp_path):
    authority = trustme.CA()
    with serve_directory(copy.parent, authority.issue_cert("127.0.0.1")) as server:
        with pytest.raises(StoreError, match="certificate"):
            open_store(f"{server.url}/{copy.name}", network)
        authority.cert_pem.write_to_path(bundle := str(tmp_path / "authority.pem"))
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", bundle)
        assert_same_leaves(read_all_leaves(f"{server.url}/{copy.name}", network), expected)


def test_replaced_store_raises_and_clears_cache(server, network, copy, time_lapse):
    store = open_store(server.store, network)
    store.read(store.nodes["lines"])
    shutil.rmtree(copy)
    shutil.copytree(time_lapse, copy)
    with pytest.raises(StoreChangedError):
        store.read(store.nodes["points"])
    assert not [*network.cache.rglob("*.chunk")]
    assert_same_leaves(read_all_leaves(server.store, network), read_all_leaves(copy))


def test_404_is_the_fill_value(server, network, copy):
    rewrite_array(copy, "points/colors", np.zeros((400, 3), "f4"))
    with stores.edit_metadata(copy, "points") as node:
        node["attributes"]["color_data_range"] = [0, 0]
    assert not read_all_leaves(server.store, network)["points"].colors.any()
    with pytest.raises(StoreError, match="no Luxar store at this address"):
        open_store(f"{server.url}/nothing", network)


@pytest.mark.parametrize(
    ("action", "message", "request_count"),
    [
        (lambda handler: handler.send_reply(403), "answered 403", 1),
        (lambda handler: handler.send_reply(204), "answered 204", 1),
        (lambda handler: handler.send_reply(503), "answered 503", 3),
        (lambda handler: handler.send_truncated_reply(), "connection failed", 3),
        (lambda handler: handler.send_reply(200, b"<html>Log in</html>"), "corrupt", 1),
        (lambda handler: handler.send_reply(200, bytes(10**6)), "over the limit", 1),
        (lambda handler: handler.send_reply(302, Location=handler.path), "loop", 5),
    ],
)
def test_any_other_failure_is_an_error(server, network, expected, action, message, request_count):
    intercept_chunk(server, action)
    with pytest.raises(StoreError, match=f"node 'points', array 'positions'.*{message}"):
        read_all_leaves(server.store, network)
    assert server.requests.count(CHUNK_KEY) == request_count
    server.intercept = lambda handler, key: False
    assert_same_leaves(read_all_leaves(server.store, network), expected)


def test_dropped_connections_are_retried(server, network, expected):
    def drop_once(handler, key):
        return Counter(server.requests)[key] == 1 and (handler.send_truncated_reply() or True)

    server.intercept = drop_once
    assert_same_leaves(read_all_leaves(server.store, network), expected)


def test_unresponsive_server_times_out(server, network):
    finished = threading.Event()
    server.intercept = lambda handler, key: finished.wait(10)
    with pytest.raises(StoreError, match=r"no answer in 0\.1 s"):
        open_store(server.store, replace(network, timeout=0.1, retries=0))
    finished.set()


def test_redirected_chunks_are_read(server, network, copy, expected):
    (server.directory / CHUNK_KEY).rename(server.directory / "moved")
    intercept_chunk(server, lambda handler: handler.send_reply(302, Location="/moved"))
    assert_same_leaves(read_all_leaves(server.store, replace(network, cache=None)), expected)
    with serve_directory(server.directory) as other:
        intercept_chunk(
            server, lambda handler: handler.send_reply(302, Location=f"{other.url}/moved")
        )
        assert_same_leaves(read_all_leaves(server.store, network), expected)
        assert other.requests == ["moved"]


def test_disabled_online_access_blocks_all_requests(server, network):
    allowed = [True]
    store = open_store(server.store, replace(network, allowed=lambda: allowed[0]))
    allowed[0] = False
    server.requests.clear()
    for action in (
        lambda: store.read(store.nodes["points"]),
        lambda: open_store(server.store, replace(network, allowed=lambda: False)),
    ):
        with pytest.raises(StoreError, match="online access is off"):
            action()
    assert not server.requests


def test_error_messages_omit_credentials(server, network):
    intercept_chunk(server, lambda handler: handler.send_truncated_reply())
    with pytest.raises(StoreError) as error_info:
        read_all_leaves(f"{server.store.replace('//', '//me:hush@')}?token=hush", network)
    assert "hush" not in str(error_info.value)


def test_chunks_are_fetched_concurrently(server, network):
    barrier = threading.Barrier(3, timeout=10)
    store = open_store(server.store, network)
    server.intercept = lambda handler, key: "/c/" in key and barrier.wait() < 0
    assert store.read(store.nodes["points"]).count == 400


def test_disk_cache_respects_budget_and_ignores_unrelated_files(tmp_path):
    (tmp_path / "unrelated").mkdir()
    (tmp_path / "unrelated/notes.chunk").write_bytes(bytes(50_000))
    cache = DiskCache(tmp_path, "store", 10_000)
    for index in range(50):
        cache.put(f"../{index}", bytes(1000))
    cached_indices = [index for index in range(50) if cache.get(f"../{index}")]
    assert 5 <= len(cached_indices) <= 10 and (tmp_path / "unrelated/notes.chunk").exists()
