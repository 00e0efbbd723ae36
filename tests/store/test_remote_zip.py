"""Zips that are read by byte ranges, on loopback servers."""

import random
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support import stores
from support.reading import assert_same_leaves, read_all_leaves, rewrite_array
from support.server import serve_directory

from luxar_blender.errors import StoreError
from luxar_blender.store.scene import open_store
from luxar_blender.store.storage import remote_file
from luxar_blender.store.storage.base import StoreChangedError
from luxar_blender.store.storage.links import resolve_link
from luxar_blender.store.storage.network import NetworkConfig


@pytest.fixture(scope="module")
def time_lapse_zip(tmp_path_factory):
    """40 steps, zipped by the compiler."""
    path = tmp_path_factory.mktemp("zip") / "time.luxar.zarr.zip"
    return stores.write_time_lapse(path, 40, 12_000, ordering_method="morton")


@pytest.fixture
def network(tmp_path):
    return NetworkConfig(cache=tmp_path / "cache", backoff=0.001, retries=1)


@pytest.fixture
def server(tmp_path, time_lapse_zip):
    shutil.copy(time_lapse_zip, tmp_path / "time.zip")
    with serve_directory(tmp_path) as server:
        yield server


def read_step(store, step):
    return store.read(store.nodes["points"], store.slice({"time": step}))


def assert_same_points(actual, expected):
    for name in ("positions", "colors", "radii", "rows"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), strict=True)


def test_one_time_point_fetches_under_a_tenth_and_is_cached(server, network, time_lapse_zip):
    expected = read_step(open_store(time_lapse_zip), 17)
    assert expected.count == 12_000
    assert_same_points(read_step(open_store(f"{server.url}/time.zip", network), 17), expected)
    assert 0 < server.bytes_sent < time_lapse_zip.stat().st_size / 10
    server.requests.clear()
    assert_same_points(read_step(open_store(f"{server.url}/time.zip", network), 17), expected)
    assert len(server.requests) == 1


@pytest.mark.parametrize("layout", [{}, {"shards": (100, 3)}], ids=["chunks", "shards"])
@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_neighboring_members_share_requests(server, network, copy, expected, compression, layout):
    rewrite_array(copy, "points/positions", chunks=(4, 3), **layout)
    with zipfile.ZipFile(server.directory / "a.zip", "w", compression) as archive:
        for path in sorted(copy.rglob("*")):
            archive.write(path, path.relative_to(copy.parent))
    assert_same_leaves(read_all_leaves(f"{server.url}/a.zip", network), expected)
    assert len(server.requests) < 25  # for over 100 chunks


def test_a_zip_replaced_while_open_is_an_error(server, network, time_lapse_zip):
    store = open_store(f"{server.url}/time.zip", network)
    content = bytearray(time_lapse_zip.read_bytes())
    content[10] ^= 1  # a timestamp
    (server.directory / "time.zip").write_bytes(content)
    with pytest.raises(StoreChangedError, match="reload"):
        read_step(store, 3)


def test_an_expired_redirect_target_is_renewed(server, network):
    def redirect(handler, key):
        if key == "release":
            return not handler.send_reply(302, Location=f"/time.zip?signature={signature}")
        return not handler.path.endswith(signature) and not handler.send_reply(403)

    server.intercept, signature = redirect, "old"
    store = open_store(f"{server.url}/release", network)
    assert server.requests.count("release") == 1
    signature = "new"
    assert read_step(store, 3).count == 12_000 and server.requests.count("release") == 2


def test_a_failed_range_request_is_not_cached(server, network):
    store = open_store(f"{server.url}/time.zip", network)
    server.intercept = lambda handler, _: not handler.send_reply(403)
    with pytest.raises(StoreError, match="answered 403"):
        read_step(store, 3)
    server.intercept = lambda *_: False
    assert read_step(store, 3).count == 12_000


def test_a_corrupt_member_name_is_no_absent_chunk(server, network, copy):
    path = copy.with_name("a.zip")
    shutil.make_archive(path.with_suffix(""), "zip", copy)
    start, _, end = path.read_bytes().rpartition(b"points/colors/c/0/0")
    path.write_bytes(start + b"points/colors/b/0/0" + end)
    with pytest.raises(StoreError, match="list of files is damaged"):
        read_all_leaves(f"{server.url}/a.zip", network)


def test_without_ranges_the_zip_is_downloaded_once(server, network, time_lapse_zip):
    server.supports_ranges = False
    for request_count in (2, 3):
        assert read_step(open_store(f"{server.url}/time.zip", network), 3).count == 12_000
        assert len(server.requests) == request_count


def test_concurrent_random_ranges_equal_the_file(server, network, monkeypatch):
    monkeypatch.setattr(remote_file, "_MEMORY_BUDGET_BYTES", 20_000)
    rng = random.Random(0)
    (server.directory / "data").write_bytes(content := rng.randbytes(300_001))
    file = remote_file.RemoteFile(resolve_link(f"{server.url}/data", replace(network, cache=None)))
    starts = [0, len(content), *(rng.randrange(len(content)) for _ in range(60))]
    stops = [start + rng.choice((0, 1, 2048, 50_000)) for start in starts]
    with ThreadPoolExecutor(4) as pool:
        actual = [*pool.map(file.read_range, starts, stops)]
    assert actual == [content[start:stop] for start, stop in zip(starts, stops, strict=True)]
