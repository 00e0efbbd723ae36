"""The forms of link under which stores are published, on loopback servers."""

import shutil
import time
from urllib.parse import quote

import numpy as np
import pytest
import trustme
from support import stores
from support.reading import assert_same_leaves, read_all_leaves
from support.server import serve_directory

from luxar_blender.errors import StoreError
from luxar_blender.store.scene import open_store
from luxar_blender.store.storage.credentials import is_redacted, strip_credentials
from luxar_blender.store.storage.locations import get_store_name
from luxar_blender.store.storage.network import NetworkConfig

NETWORK = NetworkConfig(cache=None, backoff=0.001, retries=1)
TEXTURE = np.full((2, 2, 3), 200, "u1")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Small stores whose texture coordinates are all zero, and so have no chunk."""
    directory = tmp_path_factory.mktemp("site")
    for name, zarr_format in (("a.luxar.zarr", 3), ("v2.luxar.zarr", 2)):
        with stores.compile_store(directory / name, zarr_format=zarr_format) as scene:
            positions = stores.points(100)["positions"]
            scene.add_mesh(
                "mesh", positions, [[0, 1, 2]], uvs=0 * positions[:, :2], texture=TEXTURE
            )
    for archive_format in ("zip", "gztar"):
        shutil.make_archive(directory / "a", archive_format, directory / "a.luxar.zarr")
    (directory / "a.zarr.zip").mkdir()
    shutil.copy(directory / "a.zip", directory / "a.zarr.zip/content")
    shutil.copy(directory / "a.tar.gz", directory / "download")
    (directory / "page").write_text("<!DOCTYPE html><html></html>")
    return directory


@pytest.fixture(scope="module")
def expected(site):
    return read_all_leaves(site / "a.luxar.zarr")


@pytest.fixture
def server(site):
    with serve_directory(site) as server:
        yield server


def add_redirects(server, **targets):
    server.intercept = lambda handler, key: (
        key in targets and not handler.send_reply(302, Location=targets[key])
    )


def record_headers(server, name):
    values = []
    server.intercept = lambda handler, _: values.append(handler.headers[name])
    return values


def forbid_absent_keys(server, body=b"<Code>AccessDenied</Code>"):
    server.intercept = lambda handler, key: (
        not (server.directory / key).is_file() and not handler.send_reply(403, body)
    )


@pytest.mark.parametrize("path", ["a.luxar.zarr", "a.zarr.zip/content", "download"])
def test_viewer_links_and_short_links_open(server, expected, path):
    viewer_link = f"{server.url}/viewer/?debug&src={quote(f'{server.url}/{path}', safe='')}#view"
    add_redirects(server, short=viewer_link, shorter="/short", direct=f"/{path}")
    for url in (viewer_link, f"{server.url}/shorter", f"{server.url}/direct"):
        assert_same_leaves(read_all_leaves(url, NETWORK), expected)
    assert "viewer/" not in server.requests


def test_a_relative_source_counts_only_for_a_web_page(server, expected):
    for path in ("page?src=./a.zip", "a.zip?src=news.example", "a.luxar.zarr?src=newsletter"):
        assert_same_leaves(read_all_leaves(f"{server.url}/{path}", NETWORK), expected)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("page", "no Luxar store at this address"),
        ("absent.zip", "no Luxar store at this address"),
        ("page?src=file:///etc", "neither HTTP nor HTTPS"),
        ("loop", "viewer links form a loop"),
    ],
)
def test_a_link_without_a_store_names_the_cause(server, path, message):
    add_redirects(server, loop=f"/page?src={server.url}/loop")
    with pytest.raises(StoreError, match=message):
        open_store(f"{server.url}/{path}", NETWORK)


@pytest.mark.parametrize("path", ["a.zip", "a.luxar.zarr"])
def test_credentials_do_not_follow_a_redirect(server, site, expected, path, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password hush")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with serve_directory(site) as other:
        authorizations = record_headers(other, "Authorization")
        server.intercept = lambda handler, _: (
            handler.headers["Authorization"]
            and not handler.send_reply(302, Location=f"{other.url}/{path}?signature=1")
        )
        for url in (server.url.replace("//", "//me:hush@"), server.url):
            assert_same_leaves(read_all_leaves(f"{url}/release", NETWORK), expected)
    assert set(authorizations) == {None} and server.requests == ["release"] * 2


def test_netrc_does_not_reach_the_source_of_a_short_link(server, site, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password hush")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with serve_directory(site) as other:
        authorizations = record_headers(other, "Authorization")
        add_redirects(server, short=f"/viewer?src={other.url}/a.zip")
        open_store(f"{server.url}/short", NETWORK)
    assert set(authorizations) == {None}


def test_https_never_becomes_http(server, site, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(bundle := str(tmp_path / "authority.pem"))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", bundle)
    with serve_directory(site, authority.issue_cert("127.0.0.1")) as secure:
        add_redirects(secure, file=f"{server.url}/a.zip", short=f"/?src={server.url}/a.zip")
        for path in ("file", "short"):
            with pytest.raises(StoreError, match="from HTTPS to unencrypted HTTP"):
                open_store(f"{secure.url}/{path}", NETWORK)
    assert not server.requests


def test_requests_name_the_addon(server):
    agents = record_headers(server, "User-Agent")
    open_store(f"{server.url}/a.zip", NETWORK)
    assert agents and all(agent.startswith("luxar-blender ") for agent in agents)


def test_retry_after_is_respected(server, monkeypatch):
    monkeypatch.setattr(time, "sleep", (delays := []).append)
    server.intercept = lambda handler, _: (
        len(server.requests) == 1 and not handler.send_reply(429, **{"Retry-After": 7})
    )
    open_store(f"{server.url}/a.zip", NETWORK)
    assert 7 in delays


@pytest.mark.parametrize("name", ["a.luxar.zarr", "v2.luxar.zarr"])
def test_a_bucket_that_forbids_absent_keys_opens(server, expected, name):
    forbid_absent_keys(server)
    assert_same_leaves(read_all_leaves(f"{server.url}/{name}", NETWORK), expected)
    chunk_keys = [key for key in server.requests if key.startswith(f"{name}/mesh/")]
    assert not all((server.directory / key).exists() for key in chunk_keys)


def test_a_real_refusal_is_an_error(server):
    url = f"{server.url}/a.luxar.zarr"
    store = open_store(url, NETWORK)
    server.intercept = lambda handler, _: not handler.send_reply(403)  # the signature has expired
    for action in (lambda: store.read(store.nodes["mesh"]), lambda: open_store(url, NETWORK)):
        with pytest.raises(StoreError, match=r"answered 403.*expired"):
            action()
    forbid_absent_keys(server, b"<Code>InvalidObjectState</Code>")
    with pytest.raises(StoreError, match="answered 403"):
        read_all_leaves(url, NETWORK)


@pytest.mark.parametrize(
    "query",
    [
        "token=hush",
        "hush",
        "X-Amz-Signature=hush&X-Amz-Expires=300",
        "download=1;key=hush",
        "src=data/a.zip%3Fsig%3Dhush",
        "src=https%3A%2F%2Fh.test%2Fa.zip%3Fsig%3Dhush",
    ],
)
def test_a_saved_url_omits_secrets_but_stays_distinct(query):
    saved = strip_credentials(url := f"https://me:hush@h.test/a.zip?{query}#hush")
    assert "hush" not in saved and is_redacted(saved) and strip_credentials(saved) == saved
    assert saved != strip_credentials(url.replace("hush", "other"))


def test_public_parameters_and_local_paths_are_saved():
    for location in ("https://h.test/uc?export=download&id=1aB-c&part=12", "/data/a?b#c.zarr"):
        assert strip_credentials(location) == location


def test_store_name_of_a_link():
    url = "https://h.test/files/my%20embryo.luxar.zarr.zip/content?token=a/b"
    assert get_store_name(url) == get_store_name(f"https://v.test/?src={quote(url)}") == "my embryo"
