import bpy
import numpy as np
import pytest
from mathutils import Quaternion
from support.blender import get_draw_items, import_store, render_with_operator
from support.figures import SIZE, make_viewer_config, open_points_scene
from support.stores import add_random_node, compile_store, gsplats, make_dimension, points

import luxar_blender
from luxar_blender.blender.converting import convert_object
from luxar_blender.blender.converting.splats import has_native_splats
from luxar_blender.blender.tools.cutting import add_region_cutter

pytestmark = pytest.mark.usefixtures("scene")


def read_attribute(obj, name, field="value", width=1):
    data = obj.data.attributes[name].data
    values = np.empty(len(data) * width, "i4" if name == "row" else "f4")
    data.foreach_get(field, values)
    return values.reshape(-1, width).squeeze()


def get_world_positions(obj):
    bpy.context.view_layer.update()
    matrix = np.array(obj.matrix_world)
    return read_attribute(obj, "position", "vector", 3) @ matrix[:3, :3].T + matrix[:3, 3]


def test_points_keep_slice_positions_radii_and_colors(tmp_path):
    data = points(40, 4)
    data["positions"][:, 3] = np.arange(40) % 2
    data["positions"][:, 0] += 1000
    path = tmp_path / "a.luxar.zarr"
    with compile_store(path, [*"xyz", make_dimension("time", 2)], encoding="precision") as store:
        store.add_points("points", **data)
    scene = luxar_blender.open(path)
    scene.dimensions["time"] = 1
    scene["points"].blender.scale *= 2
    (cloud,) = scene["points"].convert()
    assert cloud.type == "POINTCLOUD" and not scene["points"].visible

    expected, order = (
        2 * np.argsort(data["radii"][1::2]) + 1,
        np.argsort(read_attribute(cloud, "radius")),
    )
    unit = scene.root.blender.scale.x
    np.testing.assert_allclose(
        2 * read_attribute(cloud, "radius")[order], data["radii"][expected], rtol=1e-3
    )
    np.testing.assert_allclose(
        read_attribute(cloud, "Color", "color", 4)[order, :3], data["colors"][expected], atol=0.003
    )
    deltas = np.diff(data["positions"][expected, :3], axis=0)[:, [0, 2, 1]] * (1, -1, 1)
    np.testing.assert_allclose(
        np.diff(get_world_positions(cloud)[order], axis=0), 2 * unit * deltas, atol=1e-3
    )
    assert np.abs(get_world_positions(cloud)).max() < 15


def test_lines_become_curves_and_partitions_merge_into_one_object(tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr") as store:
        add_random_node(store, "lines", count=30)
        add_random_node(store, "points", count=300, partition={"max_elements": 100})
    scene = luxar_blender.open(tmp_path / "a.luxar.zarr")
    before = len(bpy.data.scenes), len(bpy.data.meshes), len(bpy.data.node_groups)
    converted = {obj.type: obj for obj in scene.root.convert()}
    assert [len(curve.points) for curve in converted["CURVES"].data.curves] == [30]
    assert sorted(read_attribute(converted["CURVES"], "row")) == [*range(30)]
    assert len(converted["POINTCLOUD"].data.points) == 300
    assert before == (len(bpy.data.scenes), len(bpy.data.meshes), len(bpy.data.node_groups))


def test_splats_keep_their_covariances(tmp_path):
    data = gsplats(30)
    with compile_store(tmp_path / "a.luxar.zarr", encoding="precision") as store:
        store.add_gsplats("splats", **data)
    scene = luxar_blender.open(tmp_path / "a.luxar.zarr")
    (cloud,) = convert_object(scene.blender, scene["splats"].blender, representation="geometry")
    assert not has_native_splats() or cloud.data.type == "GAUSSIAN_SPLAT"
    assert has_native_splats() == (bpy.app.version >= (5, 3))
    factors = np.zeros((30, 3, 3))
    factors[:, *np.tril_indices(3)] = data["cholesky_factors"][np.argsort(data["amplitudes"])]
    axes = np.array(
        [
            Quaternion(rotation).to_matrix()
            for rotation in read_attribute(cloud, "rotation", width=4)
        ]
    )
    axes = (axes * read_attribute(cloud, "scale", "vector", 3)[:, None])[
        np.argsort(read_attribute(cloud, "scalar"))
    ]
    np.testing.assert_allclose(axes @ axes.mT, factors @ factors.mT, atol=2e-5)


@pytest.mark.gpu
def test_converted_materials_match_luxar_colors_in_cycles(tmp_path):
    """Three squares: with gain, offset and gamma; with a colormap; and with a texture."""
    corners = np.float32([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
    faces, uvs = np.uint32([[0, 1, 2], [0, 2, 3]]), corners[:, :2] / 2 + 0.5
    texture = np.uint8([[[250, 30, 30], [30, 250, 30]], [[30, 30, 250], [120, 120, 120]]])
    attribute_sets = {
        "graded": {"colors": np.float32([[0.6, 0.3, 0.05]] * 4), "intensity": 1.5, "offset": -0.1},
        "mapped": {"scalars": np.float32([3, 3, 3, 3]), "colormap": "viridis"},
        "textured": {"uvs": uvs, "texture": texture, "texture_filter": "nearest"},
    }
    with compile_store(tmp_path / "a.luxar.zarr", config=make_viewer_config()) as store:
        for x, (name, attributes) in zip((-3, 0, 3), attribute_sets.items(), strict=True):
            shifted = corners + np.float32([x, 0, 0])
            store.add_mesh(name, shifted, faces, shading="none", gamma=1.4, **attributes)
    scene = luxar_blender.open(tmp_path / "a.luxar.zarr", SIZE)
    scene["mapped"].window_min, scene["mapped"].window_max = 1, 6
    expected = scene.render().astype(int)
    for obj in scene.root.convert():
        bsdf = obj.data.materials[0].node_tree.nodes["Principled BSDF"]
        bsdf.inputs["Emission Strength"].default_value = 1
    scene.blender.render.engine = "CYCLES"
    scene.blender.cycles.samples, scene.blender.cycles.use_denoising = 1, False
    sample_pixels = np.ix_([54, 66], [38, 80, 115, 127])
    assert len(np.unique(expected[sample_pixels].reshape(-1, 3), axis=0)) == 6
    assert (
        np.abs(render_with_operator(tmp_path)[sample_pixels] - expected[sample_pixels]).max() <= 2
    )


@pytest.mark.parametrize("kind", ["points", "gsplats", "lines", "mesh"])
def test_conversion_omits_elements_removed_by_cutter(scene, tmp_path, kind):
    with compile_store(tmp_path / "a.luxar.zarr") as store:
        add_random_node(store, kind, count=60)
    root = import_store(tmp_path / "a.luxar.zarr", scale="store")

    center_x = np.mean([corner[0] for corner in scene.objects[kind].bound_box])

    def count_elements(keep):
        cutter = (
            None if keep is None else add_region_cutter(scene, root, f"x>{center_x}", keep=keep)
        )
        (copy,) = convert_object(scene, scene.objects[kind], False, "geometry")
        if cutter:
            bpy.data.objects.remove(cutter)
        data = copy.data
        if kind == "lines":
            return len(data.points) - len(data.curves)
        return len(data.polygons if kind == "mesh" else data.points)

    total, left, right = map(count_elements, (None, False, True))
    assert left + right == total and min(left, right) > 0


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        (
            {"colors": np.float32([(0.1, 0.2, 0.3)] * 2), "intensity": 2, "gamma": 0.5},
            (0.04, 0.16, 0.36),
        ),
        ({"scalars": np.float32([0, 1]), "colormap": "gray"}, (1, 1, 1)),
    ],
)
def test_luxar_engine_draws_converted_points_in_their_colors(tmp_path, attributes, expected):
    scene = open_points_scene(tmp_path / "a.luxar.zarr", [(-1, 0, 0), (1, 0, 0)], **attributes)
    scene.root.convert()
    (item,) = get_draw_items()
    assert item.role == "solid" and item.geometry.colors[-1] == pytest.approx(expected, abs=0.01)
