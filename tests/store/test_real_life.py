"""Real-world packaging variants of stores, and inputs that are not stores."""

import re
import shutil
import tarfile
import unicodedata
import zipfile

import numpy as np
import pytest
import zarr
from luxar.io.optimize import optimize_store
from support import stores
from support.reading import assert_same_leaves, assert_valid_geometry, copy_store, read_all_leaves
from support.stores import KINDS, add_random_node, compile_store, edit_metadata, make_dimension
from support.system import IS_WINDOWS, create_symlink

from luxar_blender.errors import StoreError
from luxar_blender.store.opening import open_source
from luxar_blender.store.scene import open_store
from luxar_blender.store.storage.locations import get_store_name

UNICODE_NAME = "Cellule é 细胞"
URL_LIKE_NAME = "%41 #1" if IS_WINDOWS else "%41 #1?"


class FinderZipInfo(zipfile.ZipInfo):
    """A member with a UTF-8 name but no UTF-8 flag, as Finder writes it."""

    encoding = "utf-8"

    def _encodeFilenameFlags(self):
        utf8_flag = 1 << 11
        return self.filename.encode(self.encoding), self.flag_bits & ~utf8_flag


class ExplorerZipInfo(FinderZipInfo):
    encoding = "cp437"


def write_zip(store, path, rename=lambda key: key, info=zipfile.ZipInfo, extra=()):
    with zipfile.ZipFile(path, "w") as archive:
        for file in sorted(store.rglob("*")):
            if file.is_file():
                member = info(rename(file.relative_to(store).as_posix()))
                archive.writestr(member, file.read_bytes(), zipfile.ZIP_DEFLATED)
        for name in extra:
            archive.writestr(name, b"\0\5\26\7")
    return path


def remove_consolidated_metadata(store):
    with edit_metadata(store) as root:
        del root["consolidated_metadata"]
    return store


def test_archive_layout_variants_are_read(clean, expected, tmp_path):
    macos_files = "__MACOSX/top/._zarr.json", "__MACOSX/zarr.json", ".DS_Store", "top/.DS_Store"
    with tarfile.open(tmp_path / "d.tar.gz", "w:gz") as tar:
        tar.add(clean, "./top")
    for path in (
        write_zip(clean, tmp_path / "renamed"),
        write_zip(clean, tmp_path / "B.ZIP", "top/{}".format, extra=macos_files),
        write_zip(clean, tmp_path / "c.zip", lambda key: f"a/top/{key}".replace("/", "\\")),
        tmp_path / "d.tar.gz",
    ):
        assert_same_leaves(read_all_leaves(path), expected)


def test_read_only_directory_opens_by_any_path_without_writes(
    clean, expected, tmp_path, monkeypatch
):
    directory = copy_store(clean, tmp_path, f"{UNICODE_NAME}.LUXAR.ZARR")
    (directory / "points/.DS_Store").write_bytes(b"\0")
    for path in (directory, *directory.rglob("*")):
        path.chmod(0o555)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    monkeypatch.chdir(tmp_path)
    for path in (directory, f"{directory}/", directory / "zarr.json", directory.name):
        assert_same_leaves(read_all_leaves(path), expected)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before
    assert (
        get_store_name(f"{directory}/") == get_store_name(directory / "zarr.json") == UNICODE_NAME
    )


def test_store_opens_through_a_symlink(clean, expected, tmp_path):
    create_symlink(tmp_path / "link", clean)
    assert_same_leaves(read_all_leaves(tmp_path / "link"), expected)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_names_with_and_without_consolidated_metadata(tmp_path, zarr_format):
    with compile_store(path := tmp_path / "a.luxar.zarr", zarr_format=zarr_format) as scene:
        add_random_node(scene.add_group(UNICODE_NAME), "points", "n" * 200)
        add_random_node(scene, "points", URL_LIKE_NAME, additive_lod={"n_lods": 2, "seed": 0})
    expected = read_all_leaves(path)
    assert [*expected] == [f"{UNICODE_NAME}/{'n' * 200}", URL_LIKE_NAME]
    finder_options = {
        "rename": lambda key: unicodedata.normalize("NFD", f"é/{key}"),
        "info": FinderZipInfo,
    }
    assert_same_leaves(
        read_all_leaves(write_zip(path, tmp_path / "finder.zip", **finder_options)), expected
    )
    decomposed_copy = copy_store(path, tmp_path)
    (decomposed_copy / UNICODE_NAME).rename(
        decomposed_copy / unicodedata.normalize("NFD", UNICODE_NAME)
    )
    assert_same_leaves(read_all_leaves(decomposed_copy), expected)
    (path / ".zmetadata").unlink() if zarr_format == 2 else remove_consolidated_metadata(path)
    assert_same_leaves(read_all_leaves(path), expected)
    assert_same_leaves(
        read_all_leaves(write_zip(path, tmp_path / "b.zip", **finder_options)), expected
    )


def test_cp437_zip_member_names_are_read(tmp_path):
    with compile_store(path := tmp_path / "a.luxar.zarr") as scene:
        add_random_node(scene, "points", "café")
    archive = write_zip(path, tmp_path / "a.zip", "été/{}".format, ExplorerZipInfo)
    assert_same_leaves(read_all_leaves(archive), read_all_leaves(path))


def test_optimised_and_packed_store_is_read(clean, expected, tmp_path):
    optimize_store(clean, tmp_path / "b.luxar.zarr", target_bytes=1024, pack=True)
    assert_same_leaves(read_all_leaves(tmp_path / "b.luxar.zarr"), expected)


def test_minimal_attributes_and_mixed_number_types_are_accepted(copy, expected):
    with edit_metadata(copy) as root:
        root["attributes"] = {
            "type": "scene",
            "scene_dimensions": {"dimensions": [{"name": n} for n in "xyz"]},
        }
    with edit_metadata(copy, "points") as node:
        node["attributes"].update(
            intensity=2, n_points=400.0, transform=np.eye(4, dtype=int).ravel().tolist(), new={}
        )
    assert_same_leaves(read_all_leaves(copy), expected)
    store = open_store(copy)
    assert store.nodes["points"].look.intensity == 2 and np.ptp(store.get_bounds(store.root)) > 1.9


def test_minimal_and_empty_nodes_are_read(tmp_path):
    with compile_store(
        path := tmp_path / "a.luxar.zarr", [*"xyz", make_dimension("t", 2)]
    ) as scene:
        scene.add_group("empty")
        for kind, count in zip(KINDS, (1, 2, 1, 3), strict=True):
            data = getattr(stores, kind)(count, 4)
            next(iter(data.values()))[:, 3] = 0
            getattr(scene, f"add_{kind}")(kind, **data, extend_to_all=[])
    with edit_metadata(path) as root:
        root["attributes"]["scene_dimensions"]["dimensions"][3]["range"] = [0, 0]
    assert [geometry.count for geometry in read_all_leaves(path).values()] == [1, 1, 1, 1]
    assert open_store(path).slice({"t": 5}).position[3] == 0
    for kind in KINDS:
        with edit_metadata(path, kind) as node:
            node["attributes"] |= {k: 0 for k in node["attributes"] if k.startswith("n_")}
    with edit_metadata(path) as root:
        documents = root["consolidated_metadata"]["metadata"]
        for key in [key for key in documents if "/" in key and not key.startswith("points")]:
            del documents[key]
        documents["points/positions"] |= {"shape": [0, 4], "attributes": {}}
    for geometry in read_all_leaves(path).values():
        assert_valid_geometry(geometry)
        assert geometry.count == 0


@pytest.mark.parametrize(("unit", "origin"), [(1e-12, 0), (1e12, 0), (1, 1e4)])
def test_splats_are_read_at_extreme_scales_and_offsets(tmp_path, unit, origin):
    data = stores.gsplats(300)
    data["centers"] = data["centers"] * unit + origin
    with compile_store(path := tmp_path / "a.luxar.zarr", encoding="precision") as scene:
        scene.add_gsplats("s", **data | {"cholesky_factors": data["cholesky_factors"] * unit})
    store = open_store(path)
    geometry = store.read(store.nodes["s"], store.slice(displayed="zxy"))
    assert geometry.count == 300 and 0.04 <= np.median(geometry.cholesky[:, 0]) / unit <= 0.13
    np.testing.assert_array_equal(np.sort(geometry.positions[:, 1]), np.sort(data["centers"][:, 0]))


def test_error_identifies_non_luxar_input(clean, tmp_path):
    zarr.open_group(tmp_path / "group", mode="w")
    zarr.create_array(tmp_path / "array", shape=(3,), dtype="u1", zarr_format=2)
    zarr.open_group(tmp_path / "ome4", mode="w", zarr_format=2, attributes={"multiscales": [{}]})
    zarr.open_group(tmp_path / "ome5", mode="w", attributes={"ome": {"version": "0.5"}})
    (tmp_path / "empty").mkdir()
    (tmp_path / "stack.tif").write_bytes(b"II*\0")
    for name in ("a", "b"):
        copy_store(clean, tmp_path / "two", name)
    shutil.make_archive(tmp_path / "two", "zip", tmp_path / "two")
    for path, message in {
        clean.parent: "holds stores; open one of them, such as 'clean.luxar.zarr'",
        clean / "points": "one node of a Luxar store",
        "group": "plain zarr group",
        "array": "an image has 2 axes or more",
        "ome4": "'datasets' is missing",
        "ome5": "'multiscales' is missing",
        "empty": "no zarr metadata",
        "stack.tif": "cannot be read as TIFF",
        "two.zip": "several stores",
        "nothing": "no such file or directory",
    }.items():
        with pytest.raises(StoreError, match=f"^{re.escape(str(tmp_path / path))}: .*{message}"):
            open_source(tmp_path / path)


@pytest.mark.parametrize("version", ["1.0", "0.0", "two", None])
def test_unknown_format_version_is_rejected(copy, version):
    with edit_metadata(copy) as root:
        root["attributes"]["format_version"] = version
    with pytest.raises(StoreError, match="unknown format version"):
        open_store(copy)


def test_newer_minor_version_is_read_with_warning(copy):
    with edit_metadata(copy) as root:
        root["attributes"]["format_version"] = "0.10"
    with edit_metadata(copy, "mesh") as node:
        node["attributes"]["type"] = "volume"
    store = open_store(copy)
    assert "0.10 is newer" in store.warnings[0] and len(read_all_leaves(copy)) == 3
    assert store.unsupported_features == ["node 'mesh' of the unknown type 'volume'"]
