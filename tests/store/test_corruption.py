"""Corrupt and oversized stores raise a one-line error that names the cause."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import stores
from support.reading import (
    assert_same_leaves,
    assert_valid_geometry,
    copy_store,
    corrupt_and_read,
    read_all_leaves,
    rewrite_array,
)
from support.stores import edit_metadata
from support.system import IS_WINDOWS, create_symlink
from zarr.codecs import BloscCodec, GzipCodec, ZstdCodec

from luxar_blender.errors import StoreError
from luxar_blender.store.scene import open_store
from luxar_blender.store.storage.base import StoreChangedError

CHUNK_KEY = "points/positions/c/0/0"


def assert_read_fails(path, message):
    with pytest.raises(StoreError, match=f"^{re.escape(str(path))}: .*{message}") as error_info:
        read_all_leaves(path)
    assert "\n" not in str(error_info.value)


@pytest.mark.parametrize(
    "options",
    [
        None,
        {"compressors": None},
        {"compressors": [ZstdCodec()]},
        {"compressors": [GzipCodec()]},
        {"chunks": (100, 3), "shards": (400, 3)},
    ],
)
def test_truncated_or_wrongly_sized_chunk_is_an_error(copy, options):
    if options:
        rewrite_array(copy, "points/positions", **options)
    original = (copy / CHUNK_KEY).read_bytes()
    rewrite_array(
        copy,
        "points/small",
        np.ones((5, 3), np.uint16),
        compressors=(options or {}).get("compressors", "auto"),
    )
    for content in (
        b"",
        original[:7],
        original[: len(original) // 2],
        original[:-1],
        (copy / "points/small/c/0/0").read_bytes(),
    ):
        (copy / CHUNK_KEY).write_bytes(content)
        assert_read_fails(copy, "node 'points', array 'positions': chunk 'c/0/0' is corrupt")


def test_corrupt_archive_is_an_error(clean, tmp_path):
    for kind in ("zip", "gztar"):
        path = Path(shutil.make_archive(tmp_path / "a", kind, clean))
        original = path.read_bytes()
        path.write_bytes(original[:-30])
        assert_read_fails(path, "damaged or cut short")
    path = Path(shutil.make_archive(tmp_path / "b", "zip", clean))
    with zipfile.ZipFile(path) as archive:
        start = archive.getinfo(CHUNK_KEY).header_offset + 200
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"corrupt")
    assert_read_fails(path, "node 'points', array 'positions': cannot unpack")


def test_corrupt_zip_member_name_is_not_treated_as_absent_chunk(copy, tmp_path):
    path = Path(shutil.make_archive(tmp_path / "a", "zip", copy))
    before, name, after = path.read_bytes().rpartition(CHUNK_KEY.encode())
    path.write_bytes(before + name[:-1] + b"7" + after)
    assert_read_fails(path, "array 'positions': the zip's list of files is damaged")
    (copy / CHUNK_KEY).unlink()
    assert_read_fails(shutil.make_archive(tmp_path / "b", "zip", copy), "chunk 'c/0/0' is missing")


def test_interrupted_compile_is_reported_as_incomplete(tmp_path):
    with stores.compile_store(path := tmp_path / "a.luxar.zarr", atomic=False) as scene:
        stores.add_random_node(scene, "points")
        partial_store = copy_store(path, tmp_path)
    assert_read_fails(partial_store, "incomplete")


def test_error_names_the_corrupt_chunk_of_a_batch(time_lapse, tmp_path):
    store = copy_store(time_lapse, tmp_path)
    rewrite_array(store, "points/radii", chunks=(1000,), compressors=[BloscCodec()])
    original = (chunk := store / "points/radii/c/3").read_bytes()
    chunk.write_bytes(original[:-1])
    assert_read_fails(store, "array 'radii': chunk 'c/3' is corrupt")


def test_incomplete_store_is_an_error(copy):
    shutil.rmtree(copy / "lines/widths")
    assert_read_fails(copy, "node 'lines', array 'widths': its files are missing")
    with edit_metadata(copy) as root:
        del root["consolidated_metadata"]["metadata"]["points/colors"]
    assert_read_fails(copy, "node 'points', array 'colors': is missing")
    with edit_metadata(copy) as root:
        root["attributes"]["incomplete"] = True
    assert_read_fails(copy, "incomplete")
    (copy / "zarr.json").write_text('{"attributes": {"ty')
    assert_read_fails(copy, "'zarr.json' is not valid JSON")


@pytest.mark.parametrize(
    ("key", "values", "message"),
    [
        ("points/radii", np.ones(399, "f4"), "has 399 rows where the node has 400"),
        ("points/positions", np.ones((400, 2), "f4"), "expected 3 columns"),
        ("lines/segments", np.full((399, 2), 400, "u4"), "index 400 is not one of 400 vertices"),
        ("lines/segments", np.full((399, 2), 2**32, "u8"), "index 4,294,967,296"),
        ("mesh/faces", np.full((398, 3), -1, "i4"), "index -1"),
        ("mesh/faces", np.ones((398, 3), "f4"), "fractions"),
        ("mesh/colors", np.ones((400, 3), "c8"), "instead of numbers"),
    ],
)
def test_invalid_array_shape_dtype_or_index_is_an_error(copy, key, values, message):
    rewrite_array(copy, key, values)
    assert_read_fails(copy, "node '{}', array '{}': .*{}".format(*key.split("/"), message))


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ({"name": "wavelet"}, "unknown encoding 'wavelet'"),
        ({"name": "array_ref", "target": "points/radii"}, "cycle"),
        ({"name": "array_ref", "target": "../other/radii"}, "no array of this store"),
        ({"name": "array_ref", "target": "lines"}, "no array of this store"),
        ({"name": "lut_uint8", "lut": [1.0]}, "outside the lookup table"),
        ({"name": "bounded_scalar_uint8", "min": 0}, "'max' is missing"),
        ({"name": "broadcasted", "n_elements": 400}, "only row"),
        ("rgb_uint8", "expected a JSON object"),
    ],
)
def test_invalid_encoding_is_an_error(copy, encoding, message):
    with edit_metadata(copy, "points/radii") as array:
        array["attributes"]["encoding"] = encoding
    assert_read_fails(copy, f"node 'points', array 'radii'.*{message}")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("opacity", "half"),
        ("gamma", float("nan")),
        ("transform", [1, 2]),
        ("layer", "yes"),
        ("extend_to_all", "t"),
        ("n_points", 1.5),
    ],
)
def test_invalid_attribute_fails_only_its_node(copy, key, value):
    with edit_metadata(copy, "points") as node:
        node["attributes"][key] = value
    assert_read_fails(copy, f"node 'points': attribute '{key}' is ")
    store = open_store(copy)
    assert store.read(store.nodes["lines"]).count == 399


@pytest.mark.parametrize(
    ("key", "field", "index", "invalid_value"),
    [
        ("points/positions", "positions", (7, 1), np.nan),
        ("points/radii", "radii", 7, -1),
        ("points/colors", "colors", (7, 2), np.inf),
        ("gsplats/amplitudes", "amplitudes", 7, np.inf),
        ("gsplats/cholesky_factors", "cholesky", (7, 2), 0),
        ("gsplats/cholesky_factors", "cholesky", (7, 3), np.nan),
        ("lines/widths", "widths", 7, np.nan),
        ("mesh/vertices", "positions", (7, 0), -np.inf),
    ],
)
def test_invalid_elements_are_dropped_and_counted(copy, expected, key, field, index, invalid_value):
    kind = key.partition("/")[0]
    original = expected[kind]
    values = getattr(original, field).astype(np.float32)
    values[index] = invalid_value
    rewrite_array(copy, key, values)
    indices = getattr(original, "segments", getattr(original, "faces", np.arange(400)))
    store = open_store(copy)
    for displayed in ("xyz", "zyx"):
        actual = store.read(store.nodes[kind], store.slice(displayed=displayed))
        assert_valid_geometry(actual)
        assert actual.dropped_count == (indices == 7).sum() == original.count - actual.count
        assert 7 not in actual.rows


@pytest.mark.parametrize("zipped", [False, True])
def test_replacing_an_open_store_raises_store_changed(copy, time_lapse, zipped):
    path = Path(shutil.make_archive(copy, "zip", copy)) if zipped else copy
    store = open_store(path)
    assert not store.has_changed()
    path.unlink() if zipped else shutil.rmtree(path)
    with pytest.raises(StoreChangedError):
        store.read(store.nodes["points"])
    shutil.make_archive(copy, "zip", time_lapse) if zipped else shutil.copytree(time_lapse, path)
    with pytest.raises(StoreChangedError, match="reload"):
        store.read(store.nodes["points"])


def test_symlinks_outside_the_store_are_rejected(copy, expected, tmp_path):
    (copy / CHUNK_KEY).rename(copy / "inside")
    create_symlink(copy / CHUNK_KEY, copy / "inside")
    assert_same_leaves(read_all_leaves(copy), expected)
    (copy / "inside").rename(tmp_path / "outside")
    assert_read_fails(copy, "link to a file that is missing")
    create_symlink(copy / "inside", tmp_path / "outside")
    assert_read_fails(copy, "leads out of the store")
    (copy / CHUNK_KEY).unlink()
    if not IS_WINDOWS:
        os.mkfifo(copy / CHUNK_KEY)
        assert_read_fails(copy, "corrupt")
    (copy / "points").rename(tmp_path / "points")
    create_symlink(copy / "points", tmp_path / "points")
    assert_read_fails(copy, "'points' is a link that leads out")


def test_symlink_among_many_chunk_directories_is_rejected(copy, tmp_path):
    rewrite_array(copy, "points/positions", chunks=(4, 3))
    (directory := copy / "points/positions/c/90").rename(tmp_path / "outside")
    create_symlink(directory, tmp_path / "outside")
    assert_read_fails(copy, "'points/positions/c/90' is a link that leads out")


def test_path_traversal_in_keys_is_rejected(copy):
    with edit_metadata(copy) as root:
        documents = root["consolidated_metadata"]["metadata"]
        root["consolidated_metadata"]["metadata"] = {
            k.replace("points", ".."): v for k, v in documents.items()
        }
    assert_read_fails(copy, "not a name inside the store")


def test_archive_members_are_not_extracted_by_name(clean, expected, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "work"))
    with tarfile.open(path := tmp_path / "a.tar.gz", "w:gz") as tar:
        tar.add(clean, "top")
        tar.add(clean / CHUNK_KEY, "../escaped")
    assert_same_leaves(read_all_leaves(path), expected)
    assert sorted(p.name for p in tmp_path.rglob("*")) == ["a.tar.gz", "work"]
    link = tarfile.TarInfo(f"top/{CHUNK_KEY}")
    link.type, link.linkname = tarfile.SYMTYPE, str(clean / CHUNK_KEY)
    with tarfile.open(path, "w:gz") as tar:
        tar.addfile(link)
    assert_read_fails(path, "is a link")


def test_random_corruption_raises_only_store_errors(tmp_path):
    store = stores.write_every_feature(tmp_path / "a.luxar.zarr")
    assert 10 < sum(corrupt_and_read(store, seed) for seed in range(80)) < 70


def set_declared_size(store, rows, chunk):
    with edit_metadata(store, "points") as node:
        node["attributes"]["n_points"] = rows
    for name in ("positions", "colors", "radii"):
        with edit_metadata(store, f"points/{name}") as array:
            array["shape"][0] = rows
            array["chunk_grid"]["configuration"]["chunk_shape"][0] = chunk


def add_groups(store, keys):
    with edit_metadata(store) as root:
        group = {"node_type": "group", "attributes": {"type": "group"}}
        root["consolidated_metadata"]["metadata"] |= dict.fromkeys(keys, group)


def generate_oversized_stores(clean, directory):
    """Yield a store that exceeds each limit, with the expected error message."""
    for rows, chunk, message in [
        (10**12, 400, "rows is over the limit"),
        (10**9, 400, "rows is over the limit of 500,000,000"),
        (400, 10**10, "bytes in a chunk is over"),
        (10**7, 1, "chunks is over"),
        *([] if IS_WINDOWS else [(4 * 10**8, 10**6, "not enough memory")]),  # needs setrlimit
    ]:
        set_declared_size(store := copy_store(clean, directory, f"{rows}-{chunk}"), rows, chunk)
        yield store, message
    add_groups(
        store := copy_store(clean, directory, "deep"), ("/".join("g" * n) for n in range(1, 99))
    )
    yield store, "levels of nesting is over"
    add_groups(store := copy_store(clean, directory, "wide"), map(str, range(200_001)))
    yield store, "nodes is over"
    os.truncate((store := copy_store(clean, directory, "metadata")) / "zarr.json", 2**30)
    yield store, "bytes is over"
    ((store := copy_store(clean, directory, "brackets")) / "zarr.json").write_text("[" * 10**6)
    yield store, "not valid JSON"
    rewrite_array(
        store := copy_store(clean, directory, "bomb"), "points/positions", compressors=[GzipCodec()]
    )
    (store / CHUNK_KEY).write_bytes(gzip.compress(bytes(5 * 10**6)))
    yield store, "corrupt"
    member = tarfile.TarInfo("top/zarr.json")
    member.size = 2**40
    (directory / "bomb.tar.gz").write_bytes(gzip.compress(member.tobuf()))
    yield directory / "bomb.tar.gz", "unpacked bytes is over"


RESOURCE_LIMITED_SCRIPT = """
import json, sys
from luxar_blender.errors import StoreError
from support.reading import read_all_leaves

if sys.platform != "win32":
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in sys.argv[1:]:
    try:
        print(json.dumps(len(read_all_leaves(path))))
    except StoreError as error:
        print(json.dumps(str(error)))
"""


def test_limits_are_checked_before_allocation(clean, tmp_path):
    cases = dict(generate_oversized_stores(clean, tmp_path))
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT, *cases]
    output = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert output.returncode == 0, output.stderr
    for line, message in zip(output.stdout.splitlines(), cases.values(), strict=True):
        assert message in str(json.loads(line))


def test_unknown_primitive_kind_raises_store_error(clean):
    store = open_store(clean)
    leaf = replace(store.nodes["points"], kind="volume")
    with pytest.raises(StoreError, match=r"node 'points': no reader for .* kind 'volume'"):
        store.read(leaf)
