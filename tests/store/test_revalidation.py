"""The disk cache never serves a chunk that the server has replaced."""

import functools
import os
import shutil
import threading
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.reading import assert_same_leaves, read_all_leaves
from support.server import serve_directory
from support.stores import add_random_node, compile_store

from luxar_blender.store.storage.base import StoreChangedError
from luxar_blender.store.storage.network import NetworkConfig


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("versions") / "a.luxar.zarr" for _ in range(2)]
    for seed, path in enumerate(paths):
        with compile_store(path) as scene:
            add_random_node(scene, "points", count=300, seed=seed)
    return paths


@pytest.fixture(params=["etag", "timestamp", "no validator"])
def server(request, tmp_path):
    """Serve `tmp_path`. Except with ETags, `bodies` lists the paths whose body was sent."""
    if request.param == "etag":
        with serve_directory(tmp_path) as server:
            yield server
        return

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def send_header(self, name, value):
            if name != "Last-Modified" or request.param == "timestamp":
                super().send_header(name, value)

        def copyfile(self, source, output):
            self.server.bodies.append(self.path)
            super().copyfile(source, output)

    handler = functools.partial(Handler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url, server.bodies = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def upload_files(source, destination, timestamp, pattern="*"):
    for path in filter(os.path.isfile, source.rglob(pattern)):
        target = destination / path.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)
        os.utime(target, timestamp and (timestamp, timestamp))


@pytest.mark.parametrize("timestamps", [(1e9, 1.1e9), (1.1e9, 1e9), (None, None)], ids=str)
def test_chunks_fetched_during_an_upload_are_replaced(server, versions, tmp_path, timestamps):
    public, network = tmp_path / "public", NetworkConfig(cache=tmp_path / "cache")
    upload_files(versions[0], public, timestamps[0])
    upload_files(versions[1], public, timestamps[1], "zarr.json")
    with suppress(StoreChangedError):  # test_mixed_versions.py covers when it is raised
        read_all_leaves(f"{server.url}/public", network)
    upload_files(versions[1], public, timestamps[1])
    assert_same_leaves(
        read_all_leaves(f"{server.url}/public", network), read_all_leaves(versions[1])
    )


@pytest.mark.parametrize("server", ["timestamp"], indirect=True)
def test_unchanged_chunks_are_not_downloaded_again(server, versions, tmp_path):
    network = NetworkConfig(cache=tmp_path / "cache")
    upload_files(versions[0], tmp_path / "public", 1e9)
    read_all_leaves(f"{server.url}/public", network)
    server.bodies.clear()
    assert_same_leaves(
        read_all_leaves(f"{server.url}/public", network), read_all_leaves(versions[0])
    )
    assert server.bodies == ["/public/zarr.json"]


def test_an_archive_replaced_by_an_older_file_is_downloaded_again(server, versions, tmp_path):
    network = NetworkConfig(cache=tmp_path / "cache")
    for version, timestamp in zip(versions, (1.1e9, 1e9), strict=True):
        os.utime(shutil.make_archive(tmp_path / "a", "zip", version), (timestamp, timestamp))
        assert_same_leaves(
            read_all_leaves(f"{server.url}/a.zip", network), read_all_leaves(version)
        )
