"""Remote stores in Blender: new versions, and URLs with passwords."""

import base64
import shutil
from dataclasses import replace
from urllib.parse import quote

import bpy
import pytest
from support.blender import get_draw_items
from support.server import serve_directory
from support.stores import write_all_kinds

import luxar_blender
from luxar_blender.blender import sources
from luxar_blender.blender.data import downloads
from luxar_blender.blender.data.loading import store_registry
from luxar_blender.blender.objects import store_paths
from luxar_blender.errors import LuxarError
from luxar_blender.store.storage import credentials

SECRET = "s3cr3t"


@pytest.fixture
def server(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(
        store_registry, "network", replace(store_registry.network, cache=tmp_path / "cache")
    )
    monkeypatch.setattr(credentials, "_urls_with_credentials", {})
    write_all_kinds(tmp_path / "a.luxar.zarr")
    with serve_directory(tmp_path) as server:
        server.store = f"{server.url}/a.luxar.zarr"
        yield server


@pytest.fixture
def private_url(server):
    expected = f"Basic {base64.b64encode(f'me:{SECRET}@é/'.encode()).decode()}"
    server.intercept = lambda handler, _: (
        handler.headers["Authorization"] != expected and not handler.send_reply(401)
    )
    return server.store.replace("//", f"//me:{SECRET}@é%2F@")


def save_file(path):
    bpy.ops.wm.save_as_mainfile(filepath=str(path), compress=False)
    return path.read_bytes()


@pytest.mark.parametrize("suffix", ["", ".zip"])
def test_open_returns_the_new_version_while_the_old_one_is_open(server, tmp_path, suffix):
    for count in (50, 20):
        shutil.rmtree(tmp_path / "a.luxar.zarr")
        path = write_all_kinds(tmp_path / "a.luxar.zarr", count)
        shutil.make_archive(path, "zip", path)
        assert luxar_blender.open(server.store + suffix)["points"].count == count


def test_a_password_works_but_is_saved_nowhere(server, private_url, tmp_path):
    scene = luxar_blender.open(private_url)
    assert SECRET.encode() not in save_file(tmp_path / "a.blend")
    with pytest.raises(LuxarError, match="401") as caught:
        scene.add(private_url.replace("me:", "you:"))
    assert SECRET not in str(caught.value)
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
    assert len(get_draw_items()) == 4
    cached = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert cached and not any(SECRET.encode() in path.read_bytes() for path in cached)

    credentials._urls_with_credentials.clear()
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
    with pytest.raises(LuxarError, match="relink the store as https://USER:PASSWORD@"):
        get_draw_items()
    bpy.ops.luxar.relink(url=private_url)
    assert len(get_draw_items()) == 4 and SECRET.encode() not in save_file(tmp_path / "b.blend")


@pytest.fixture
def signed_url(server):
    server.intercept = lambda handler, _: SECRET not in handler.path and not handler.send_reply(403)
    return f"{server.store}?download=1&access={SECRET}"


def test_a_signed_query_works_but_is_saved_nowhere(server, signed_url, tmp_path, monkeypatch):
    luxar_blender.open(f"{server.url}/viewer?src={quote(signed_url, safe='')}")
    assert SECRET.encode() not in save_file(tmp_path / "a.blend")
    cached = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert cached and not any(SECRET.encode() in path.read_bytes() for path in cached)
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
    assert len(get_draw_items()) == 4

    credentials._urls_with_credentials.clear()
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
    with pytest.raises(LuxarError, match="relink the store with its complete URL"):
        get_draw_items()
    bpy.ops.luxar.relink(url=f"{signed_url}-renewed")
    assert len(get_draw_items()) == 4 and SECRET.encode() not in save_file(tmp_path / "b.blend")

    credentials._urls_with_credentials.clear()
    monkeypatch.setenv("LUXAR_URLS", f"{signed_url} {signed_url}-renewed")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "b.blend"))
    assert len(get_draw_items()) == 4


def test_a_whole_download_prints_its_progress(server, tmp_path, monkeypatch, capsys):
    shutil.make_archive(tmp_path / "a", "zip", tmp_path / "a.luxar.zarr")
    server.supports_ranges = False
    monkeypatch.setattr(downloads, "PRINT_INTERVAL_SECONDS", 0)
    luxar_blender.open(f"{server.url}/a.zip?access={SECRET}")
    assert f"downloading '{server.url}/a.zip': 0 of 0 MB" in capsys.readouterr().err
    assert not downloads.downloads_by_thread


@pytest.mark.parametrize("url_fixture", ["private_url", "signed_url"])
def test_legacy_file_with_a_secret_opens_and_is_sanitized(request, url_fixture, tmp_path):
    private_url = request.getfixturevalue(url_fixture)
    luxar_blender.open(private_url)
    for obj in store_paths.filter_luxar_objects(bpy.data.objects):
        obj.luxar.filepath = private_url
    luxar_blender.unregister()  # so that no handler removes the password
    assert SECRET.encode() in save_file(tmp_path / "old.blend")
    luxar_blender.register()
    credentials._urls_with_credentials.clear()
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "old.blend"))
    assert len(get_draw_items()) == 4 and SECRET not in bpy.data.objects["points"].luxar.filepath
    sources.reload(bpy.context.scene, bpy.data.objects["points"])
    assert SECRET.encode() not in save_file(tmp_path / "new.blend")


@pytest.mark.parametrize(
    "template",
    ["http://me:{}/x@{}/a", "htp://me:{}@{}/a", " http://me:{}@{}/none", "http://me:{}@{}"],
)
def test_malformed_url_error_omits_password(server, template):
    with pytest.raises(LuxarError) as caught:
        luxar_blender.open(template.format(SECRET, server.url.removeprefix("http://")))
    assert SECRET not in str(caught.value)
