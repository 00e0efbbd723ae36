"""An absent chunk is an error if its fill value contradicts the store, and valid otherwise."""

import shutil

import numpy as np
import pytest
from support.reading import assert_same_leaves, copy_store, read_all_leaves
from support.server import serve_directory
from support.stores import (
    add_random_node,
    compile_store,
    edit_metadata,
    mesh,
    points,
    write_kinds_over_time,
)

from luxar_blender.errors import StoreError
from luxar_blender.store.scene import open_store
from luxar_blender.store.storage.network import NetworkConfig

ELEMENT_COUNT = 34_000
ARRAY_KEYS = (
    *("points/positions", "points/radii", "points/colors", "points/chunk_bounds"),
    *("mapped/scalars", "lines/vertices", "lines/segments", "lines/widths"),
    *("lines/segment_chunk_bounds", "gsplats/centers", "gsplats/cholesky_factors_diag"),
    *("gsplats/cholesky_factors_offdiag", "gsplats/chunk_bounds", "mesh/vertices", "mesh/faces"),
)


def list_chunks(store, key):
    files = (path for path in (store / key).rglob("*") if path.is_file())
    return sorted(path for path in files if path.name[0].isdigit())


def read_node(location, name, network=None, **position):
    store = open_store(location, network)
    return store.read(store.nodes[name], store.slice(position))


@pytest.fixture(scope="module", params=[("auto", 3), ("precision", 2)], ids=str)
def large_store(request, tmp_path_factory):
    encoding, zarr_format = request.param
    path = tmp_path_factory.mktemp("absent") / "large.luxar.zarr"
    options = {"encoding": encoding, "zarr_format": zarr_format, "ordering_method": "morton"}
    with compile_store(path, **options) as scene:
        for seed, kind in enumerate(("points", "lines", "gsplats", "mesh")):
            add_random_node(scene, kind, count=ELEMENT_COUNT, seed=10 * seed)
        scalars = np.linspace(1, 2, 500, dtype="f4")
        add_random_node(
            scene, "points", "mapped", 500, colors=None, scalars=scalars, colormap="fire"
        )
    return path


@pytest.fixture(scope="module")
def time_series_store(tmp_path_factory):
    return write_kinds_over_time(tmp_path_factory.mktemp("absent") / "a.luxar.zarr", 3, 40)


@pytest.mark.parametrize("key", ARRAY_KEYS)
def test_missing_chunk_error_names_its_array(large_store, key):
    node, array = key.split("/")
    chunks = list_chunks(large_store, key)
    for chunk in {chunks[0], chunks[(len(chunks) - 1) // 2]}:
        content = chunk.read_bytes()
        chunk.unlink()
        try:
            with pytest.raises(StoreError, match=f"'{node}', array '{array}': chunk .* is missing"):
                read_node(large_store, node)
        finally:
            chunk.write_bytes(content)


@pytest.mark.parametrize("key", ["points/radii", "gsplats/amplitudes", "mesh/vertices"])
def test_an_array_without_any_chunk_is_an_error(copy, key):
    shutil.rmtree(copy / key / "c")
    with pytest.raises(StoreError, match=f"array '{key.split('/')[1]}'.*contradicts attribute"):
        read_all_leaves(copy)


@pytest.mark.parametrize("container", ["directory", "zip", "http"])
@pytest.mark.parametrize(
    "key", ["points/chunk_bounds", "lines/segment_chunk_bounds", "gsplats/chunk_bounds"]
)
def test_a_time_point_without_its_index_is_an_error(time_series_store, tmp_path, key, container):
    path = copy_store(time_series_store, tmp_path)
    shutil.rmtree(path / key / "c")
    with serve_directory(tmp_path) as server, pytest.raises(StoreError, match="spatial index"):
        zipped = shutil.make_archive(tmp_path / "a", "zip", path)
        location = {"directory": path, "zip": zipped, "http": f"{server.url}/{path.name}"}
        read_node(location[container], key.split("/")[0], NetworkConfig(cache=None), time=2)


@pytest.mark.parametrize("encoding", ["auto", "precision", "memory"])
def test_chunks_that_the_compiler_omits_are_valid(tmp_path, encoding):
    data, path = points(2 * ELEMENT_COUNT), tmp_path / "a.luxar.zarr"
    is_rare = (data["positions"] > 0.7).all(axis=1)
    data["colors"][~is_rare] = 0
    data["radii"][~is_rare] = 0.01
    scalars = np.where(is_rare, data["positions"][:, 0], 0).astype("f4")
    factors = np.tile(np.float32([0.05, 0, 0.05, 0, 0, 0.05]), (2 * ELEMENT_COUNT, 1))
    factors[is_rare] += data["colors"][is_rare].repeat(2, axis=1) / 20
    coincident = data["positions"].copy()
    coincident[:20_000] = 0 if encoding == "precision" else -1
    padded = mesh(50)
    padded["faces"] = np.concatenate([padded["faces"], np.zeros((50_000, 3), "u4")])
    with compile_store(path, encoding=encoding, ordering_method="morton") as scene:
        scene.add_points("sparse", **data)
        scene.add_points("mapped", data["positions"], radii=0.1, scalars=scalars, colormap="fire")
        scene.add_points("piled", coincident, radii=0.1)
        scene.add_points("origin", np.zeros((1, 3), "f4"), radii=0.1)
        scene.add_gsplats("splats", data["positions"], scalars, factors)
        scene.add_mesh("padded", **padded)
    store = open_store(path)
    sparse = "sparse/colors" if encoding == "precision" else "sparse/radii"
    for key in (sparse, "mapped/scalars", "splats/cholesky_factors_offdiag"):
        node, name = key.split("/")
        array = store.get_leaf_reader(store.nodes[node]).base_group.open_array(name)
        assert len(list_chunks(path, key)) < -(-len(array) // array.rows_per_chunk)
    counts = {name: geometry.count for name, geometry in read_all_leaves(path).items()}
    large = dict.fromkeys(("sparse", "mapped", "piled", "splats"), 2 * ELEMENT_COUNT)
    assert counts == {**large, "origin": 1, "padded": 50_048}


@pytest.mark.parametrize("key", ["mesh/uvs", "mesh/normals", "mesh/texture", "points/sharpnesses"])
def test_the_content_hash_reveals_a_lost_chunk_that_nothing_else_contradicts(tmp_path, key):
    data, path = mesh(50), tmp_path / "a.luxar.zarr"
    with compile_store(path) as scene:
        add_random_node(scene, "points", sharpness=np.linspace(0, 1, 50, dtype="f4"), count=50)
        vertices, texture = data["vertices"], np.arange(12, dtype="u1").reshape(2, 2, 3)
        surface = {"normals": vertices, "normal_dims": [0, 1, 2], "uvs": abs(vertices[:, :2])}
        scene.add_mesh("mesh", vertices, data["faces"], texture=texture, **surface)
    shutil.rmtree(path / key / "c")
    with pytest.raises(StoreError, match=f"array '{key.split('/')[1]}'.*node's 'content_hash'"):
        read_all_leaves(path)
    with edit_metadata(path) as root:  # the remedy for a store that was edited on purpose
        del root["attributes"]["content_hash"]
    assert read_all_leaves(path)


def test_a_store_without_an_index_array_is_valid(clean, expected, tmp_path):
    with edit_metadata(path := copy_store(clean, tmp_path)) as root:
        del root["consolidated_metadata"]["metadata"]["points/chunk_bounds"]
    assert_same_leaves(read_all_leaves(path), expected)


@pytest.mark.parametrize("name", ["label_bytes", "label_offsets"])
def test_missing_label_chunks_are_an_error(tmp_path, name):
    with compile_store(path := tmp_path / "a.luxar.zarr") as scene:
        add_random_node(scene, "points", labels=[f"cell {row}" for row in range(50)])
    shutil.rmtree(path / "points" / name / "c")
    store = open_store(path)
    with pytest.raises(StoreError, match=f"array '{name}'.*is missing"):
        store.read_element(store.nodes["points"], 3)
