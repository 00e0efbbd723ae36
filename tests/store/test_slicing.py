"""nD slices, compared with expected values computed from the compiler's input data."""

import itertools
import shutil
import tracemalloc

import numpy as np
import pytest
from support import stores
from support.reading import assert_valid_geometry
from support.stores import KINDS, add_random_node, compile_store, edit_metadata, make_dimension

from luxar_blender.errors import StoreError
from luxar_blender.store.model.dimensions import Dimension
from luxar_blender.store.scene import open_store
from luxar_blender.store.storage.directory import DirectoryStorage
from luxar_blender.store.streaming.cache import get_geometry_bytes

CONTINUOUS_DIMENSION_OPTIONS = {"range": (-1, 1), "step": 0.25, "display": False, "spatial": True}


def read_slice(store, path, displayed=None, **values):
    geometry = store.read(store.nodes[path], store.slice(values, displayed))
    assert_valid_geometry(geometry)
    return geometry


def argsort_by_x(geometry):
    return np.argsort(geometry.positions[:, 0])


def compute_covariances(packed, size):
    factors = np.zeros((len(packed), size, size))
    factors[:, *np.tril_indices(size)] = packed
    return factors @ factors.mT


def add_over_time(parent, kind, name, times, **attributes):
    """Add 30 positions per time. Column 0 is the time, and x repeats it for identification."""
    data = getattr(stores, kind)(30 * len(times), 4)
    positions = next(iter(data.values()))
    positions[:, 0] = np.repeat(times, 30)
    positions[:, 1] = positions[:, 0] + positions[:, 1] / 100
    starts = np.arange(0, len(positions), 3, dtype=np.uint32)[:, None]
    if kind == "lines":
        data |= {"indices": (starts + np.uint32([0, 1])).ravel(), "line_type": "indexed"}
    if kind == "mesh":
        data["faces"] = starts + np.uint32([0, 1, 2])
    getattr(parent, f"add_{kind}")(name, **data, **attributes)


def get_visible_times(geometry):
    return set(geometry.positions[:, 0].round(1).astype(float).round(1))


@pytest.fixture(scope="module", params=[True, False], ids=["indexed", "unindexed"])
def time_series(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("nd") / "a.luxar.zarr"
    with compile_store(
        path, [make_dimension("t", 9), *"xyz"], enable_spatial_index=request.param
    ) as scene:
        slow = scene.add_group("slow", nd_transform={"t": {"scale": 2.0, "offset": 1.0}})
        for kind in KINDS:
            add_over_time(scene, kind, kind, range(6))
            add_over_time(slow, kind, kind, range(3), nd_transform={"t": {"offset": 1.0}})
        add_over_time(scene, "points", "always", [0], extend_to_all=["t"])
    return open_store(path)


@pytest.mark.parametrize("kind", KINDS)
def test_discrete_slice_selects_one_time_step(time_series, kind):
    for t in range(9):
        geometry = read_slice(time_series, kind, t=t)
        assert get_visible_times(geometry) == ({t} if t < 6 else set())
        assert geometry.count == (t < 6) * (10 if kind in ("lines", "mesh") else 30)


@pytest.mark.parametrize("kind", KINDS)
def test_nd_transforms_compose_from_the_node_up(time_series, kind):
    visible_times = {
        t: get_visible_times(read_slice(time_series, f"slow/{kind}", t=t)) for t in range(9)
    }
    assert {t: times for t, times in visible_times.items() if times} == {3: {0}, 5: {1}, 7: {2}}


def test_equivalent_slices_have_equal_queries(time_series):
    def get_unique_queries(path, times):
        return {
            time_series.build_query(time_series.nodes[path], time_series.slice({"t": t}))
            for t in times
        }

    assert (
        len(get_unique_queries("always", range(9)))
        == len(get_unique_queries("points", (6, 7, 8)))
        == 1
    )
    assert len(get_unique_queries("points", range(6))) == 6
    assert read_slice(time_series, "always", t=8).count == 30


def test_categories_and_permutations(tmp_path):
    channel = make_dimension("c", display=False, categories=["a", "b", "c"])
    with compile_store(tmp_path / "a.luxar.zarr", [channel, *"xyz"]) as scene:
        add_over_time(
            scene, "points", "p", range(3), nd_transform={"c": {"permutation": [1, 2, 0]}}
        )
    store = open_store(tmp_path / "a.luxar.zarr")
    assert [get_visible_times(read_slice(store, "p", c=name)) for name in "abc"] == [{2}, {0}, {1}]
    with pytest.raises(StoreError, match="no category 'd'"):
        store.slice({"c": "d"})
    with pytest.raises(StoreError, match="no dimension 'time'"):
        store.slice({"time": 1})


def test_fractional_step_selects_one_time_step(tmp_path):
    with compile_store(
        tmp_path / "a.luxar.zarr", [make_dimension("t", 2, step=0.1), *"xyz"]
    ) as scene:
        for kind in ("points", "gsplats"):
            add_over_time(scene, kind, kind, np.arange(11) / 10)
    store = open_store(tmp_path / "a.luxar.zarr")
    assert get_visible_times(read_slice(store, "gsplats", t=0.7)) == {0.7}
    assert get_visible_times(read_slice(store, "points", t=0.7)) == {0.7}


def test_snap_rounds_clamps_and_wraps():
    steps = Dimension(name="t", range=(1, 2), step=0.25, discrete=True)
    assert [steps.snap_position(v) for v in (-5, 1.3, 1.4, 9)] == [1, 1.25, 1.5, 2]
    cyclic_steps = Dimension(name="t", range=(0, 3), discrete=True, cyclic=True)
    assert [cyclic_steps.snap_position(v) for v in (3, 4, -1, 9.2)] == [3, 0, 3, 1]
    angle = Dimension(name="a", range=(0, 360), cyclic=True)
    assert [angle.snap_position(v) for v in (12.5, 370, -10)] == [12.5, 10, 350]


def test_initial_slice_uses_config_or_defaults(tmp_path):
    import luxar

    hidden = [
        make_dimension("t", 9, range=(2, 9)),
        make_dimension("w", **CONTINUOUS_DIMENSION_OPTIONS | {"range": (0, 3)}),
    ]
    authored = {"dimensions": luxar.DimensionsConfig(current_step=[0, 0, 0, 4.2, 0.7])}
    for name, config, position in (("a", None, (2, 1.5)), ("b", authored, (4, 0.7))):
        with compile_store(tmp_path / f"{name}.luxar.zarr", [*"xyz", *hidden], config=config):
            pass
        assert open_store(tmp_path / f"{name}.luxar.zarr").initial_slice.position[3:] == position


@pytest.fixture(scope="module")
def continuous_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("nd") / "a.luxar.zarr"
    axes = [
        *"xyz",
        make_dimension("v", **CONTINUOUS_DIMENSION_OPTIONS),
        make_dimension("w", **CONTINUOUS_DIMENSION_OPTIONS),
    ]
    with compile_store(path, axes, encoding="precision") as scene:
        add_random_node(
            scene, "points", count=6000, ndim=5, radii=stores.points(6000, 5)["radii"] * 5
        )
        add_random_node(scene, "gsplats", count=6000, ndim=5)
        add_random_node(scene, "mesh", count=6000, ndim=5, slab_tolerance=3.0)
    return open_store(path)


def test_point_radii_shrink_with_distance_from_slice(continuous_store):
    data = stores.points(6000, 5)
    squares = (data["radii"] * 5) ** 2 - ((data["positions"][:, 3:] - (0.2, -0.4)) ** 2).sum(1)
    order = np.argsort(data["positions"][squares > 0, 0])
    actual = read_slice(continuous_store, "points", v=0.2, w=-0.4)
    np.testing.assert_allclose(
        actual.radii[argsort_by_x(actual)], np.sqrt(squares[squares > 0])[order], atol=1e-5
    )


@pytest.mark.parametrize("displayed", ["xyz", "zyx", "wxv", "ywz"])
def test_splats_are_marginals(continuous_store, displayed):
    data = stores.gsplats(6000, 5)
    displayed_columns = ["xyzvw".index(name) for name in displayed]
    hidden = [column for column in range(5) if column not in displayed_columns]
    full, offsets = (
        compute_covariances(data["cholesky_factors"], 5),
        data["centers"][:, hidden] - 0.1,
    )
    squared = np.einsum(
        "ni,nij,nj->n", offsets, np.linalg.inv(full[:, *np.ix_(hidden, hidden)]), offsets
    )
    floor = np.exp(-(2.75**2) / 2)
    amplitudes = data["amplitudes"] * (np.exp(-squared / 2) - floor) / (1 - floor)
    visible = np.flatnonzero(amplitudes >= 1e-6)
    visible = visible[np.argsort(data["centers"][visible, displayed_columns[0]])]
    actual = read_slice(continuous_store, "gsplats", displayed, **dict.fromkeys("xyzvw", 0.1))
    order = argsort_by_x(actual)
    assert len(visible) > 100
    np.testing.assert_array_equal(
        actual.positions[order], data["centers"][visible][:, displayed_columns]
    )
    np.testing.assert_allclose(actual.amplitudes[order], amplitudes[visible], atol=1e-5)
    np.testing.assert_allclose(
        compute_covariances(actual.cholesky[order], 3),
        full[visible][:, *np.ix_(displayed_columns, displayed_columns)],
        atol=1e-8,
    )


def test_triangle_is_kept_only_if_all_vertices_are_in_slab(continuous_store):
    data = stores.mesh(6000, 5)
    corners = data["vertices"][data["faces"]]
    visible = corners[(np.abs(corners[..., 3:] - 0.25) <= 0.75).all(axis=(1, 2))]
    actual = read_slice(continuous_store, "mesh", v=0.25, w=0.25)
    np.testing.assert_array_equal(actual.positions[actual.faces], visible[..., :3])
    np.testing.assert_array_equal(data["vertices"][actual.rows, :3], actual.positions)


def test_2d_data_is_embedded_at_zero_z(tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr", "xy", encoding="precision") as scene:
        for kind in KINDS:
            add_random_node(scene, kind, ndim=2)
    store = open_store(tmp_path / "a.luxar.zarr")
    for kind in KINDS:
        actual = read_slice(store, kind)
        assert actual.count >= 48 and not actual.positions[:, 2].any()
    factors = read_slice(store, "gsplats").cholesky
    np.testing.assert_allclose(factors[:, 5], np.sqrt(factors[:, 0] * factors[:, 2]), rtol=1e-6)
    assert not factors[:, 3:5].any()


def test_lines_are_clipped_and_interpolated(tmp_path):
    track = np.array([[0, 0, 0, 0], [2, 0, 0, 1], [2, 4, 0, 2], [9, 9, 9, 3]], np.float32)
    with compile_store(tmp_path / "a.luxar.zarr", [*"xyz", make_dimension("t", 4)]) as scene:
        colors = np.array([[0] * 3, [102] * 3, [204] * 3, [255] * 3], np.uint8)
        scene.add_lines("track", track, widths=np.float32([1, 2, 4, 8]), colors=colors)
    actual = read_slice(open_store(tmp_path / "a.luxar.zarr"), "track", t=1)
    first, second = actual.segments[np.argsort(actual.positions[actual.segments[:, 0], 0])]
    assert first[1] == second[0] and len(actual.positions) == 3
    vertex_indices = [*first, second[1]]
    np.testing.assert_allclose(
        actual.positions[vertex_indices], [[1, 0, 0], [2, 0, 0], [2, 2, 0]], atol=1e-3
    )
    np.testing.assert_allclose(actual.widths[vertex_indices], [1.5, 2, 3], atol=0.02)
    np.testing.assert_allclose(actual.colors[vertex_indices, 0], [0.2, 0.4, 0.6], atol=1e-6)
    assert actual.cut[vertex_indices].tolist() == [True, False, True]


def test_continuous_slice_keeps_only_coplanar_segments(tmp_path):
    track = np.array([[0, 0, 0, -1], [1, 0, 0, 0.3], [2, 0, 0, 0.3], [3, 0, 0, 1]], np.float32)
    with compile_store(
        tmp_path / "a.luxar.zarr",
        [*"xyz", make_dimension("w", **CONTINUOUS_DIMENSION_OPTIONS)],
        encoding="precision",
    ) as scene:
        scene.add_lines("track", track, widths=0.1)
    store = open_store(tmp_path / "a.luxar.zarr")
    assert read_slice(store, "track", w=0).count == 0
    assert sorted(read_slice(store, "track", w=0.3).positions[:, 0]) == [1, 2]


def test_winding_is_preserved_under_axis_permutation(tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr") as scene:
        normals = np.ones((3, 3), np.float32) / 3**0.5
        scene.add_mesh(
            "m",
            np.eye(3, dtype="f4"),
            np.uint32([[0, 1, 2]]),
            normals,
            [0, 1, 2],
            double_sided=False,
        )
    store = open_store(tmp_path / "a.luxar.zarr")
    for order in itertools.permutations("xyz"):
        actual = read_slice(store, "m", order)
        a, b, c = actual.positions[actual.faces[0]]
        assert np.cross(b - a, c - a).sum() > 0 and actual.surface.cull_back_faces
        assert (actual.normals is not None) == (order == tuple("xyz"))
    assert not read_slice(store, "m", "xy").surface.cull_back_faces


def test_high_line_cost_selects_ribbons(copy, expected):
    with edit_metadata(copy, "lines") as node:
        node["attributes"]["max_width"] = 30.0
    assert read_slice(open_store(copy), "lines").ribbons and not expected["lines"].ribbons


def test_a_step_reads_only_its_chunks(time_lapse, monkeypatch):
    sizes, original_read = [], DirectoryStorage._read

    def read_and_count(*arguments):
        sizes.append(len(content := original_read(*arguments)))
        return content

    monkeypatch.setattr(DirectoryStorage, "_read", read_and_count)
    store = open_store(time_lapse)
    actual = read_slice(store, "points", time=17)
    total = sum(file.stat().st_size for file in time_lapse.rglob("*") if file.is_file())
    assert sum(sizes) < 0.1 * total
    expected_positions = stores.points(200_000, 4)["positions"][17 * 5000 : 18 * 5000, :3]
    np.testing.assert_allclose(
        np.sort(actual.positions, 0), np.sort(expected_positions, 0), atol=1e-4
    )
    assert actual.rows.tolist() == [*range(17 * 5000, 18 * 5000)]


def test_peak_memory_is_below_twice_the_result_size(copy):
    count = 6_000_000
    with edit_metadata(copy, "points") as node:
        node["attributes"] |= {"n_points": count, "ordering": "none"}
        for name in ("position_bounds", "max_radius", "color_data_range"):
            node["attributes"].pop(name, None)
    for name in ("positions", "colors", "radii"):
        shutil.rmtree(copy / "points" / name / "c")
        with edit_metadata(copy, f"points/{name}") as array:
            array["shape"][0] = count
            array["chunk_grid"]["configuration"]["chunk_shape"][0] = 16_000
    store = open_store(copy)
    tracemalloc.start()
    size = get_geometry_bytes(store.read(store.nodes["points"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 10 * count <= size < peak < 2 * size
