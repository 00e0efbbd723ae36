import bpy
import numpy as np
import pytest
from support.blender import read_png, render_with_operator
from support.figures import SIZE, find_blob_centers, make_viewer_config, open_points_scene
from support.stores import KINDS, add_random_node, compile_store

import luxar_blender
from luxar_blender.blender.common.evaluation import evaluate_depsgraph
from luxar_blender.blender.sync.scene_sync import SceneSync
from luxar_blender.cli import run
from luxar_blender.errors import LuxarError

pytestmark = pytest.mark.usefixtures("scene")
ROW_POSITIONS = [(x, 0, 0) for x in (-4, -2, 0, 2, 4)]


@pytest.fixture
def row_scene(tmp_path):
    return open_points_scene(tmp_path / "row.luxar.zarr", ROW_POSITIONS)


def find_visible_x(image):
    """Return the X coordinates of the `ROW_POSITIONS` points visible in `image`."""
    return [round((x - 79.5) / 13.8) for x, _ in find_blob_centers(image)]


@pytest.mark.gpu
def test_regions_use_store_coordinates(row_scene):
    row_scene.root.blender.location.z = 0.5
    for region, keep, expected in [
        ("x>1", False, [-4, -2, 0]),
        (" x < -3 ", False, [-2, 0, 2, 4]),
        ("z>1", True, []),
        ("box:-3,-1,-1,1,1,1", False, [-4, 2, 4]),
        ("box:1,1,1,-3,-1,-1", True, [-2, 0]),
        ("sphere:3,0,0,1.5", True, [2, 4]),
    ]:
        cutter = row_scene.cut(region, keep)
        assert find_visible_x(row_scene.render()) == expected, region
        bpy.data.objects.remove(cutter)


@pytest.mark.gpu
def test_animated_empty_cuts_at_display_size_even_when_hidden(row_scene, tmp_path):
    unit = row_scene.root.blender.scale.x
    empty = bpy.data.objects.new("Empty", None)
    row_scene.blender.collection.objects.link(empty)
    empty.luxar_cutter.shape, empty.empty_display_size = "sphere", unit
    for frame, scale in ((1, 0), (2, 1), (3, 3)):
        empty.scale = (scale,) * 3
        empty.keyframe_insert("scale", frame=frame)
    empty.hide_set(True)
    for frame, expected in ((1, [-4, -2, 0, 2, 4]), (2, [-4, -2, 2, 4]), (3, [-4, 4])):
        row_scene.blender.frame_set(frame)
        assert (
            find_visible_x(row_scene.render())
            == find_visible_x(render_with_operator(tmp_path))
            == expected
        )
    empty.luxar_cutter.enabled = False
    assert len(find_visible_x(row_scene.render())) == 5


@pytest.mark.gpu
@pytest.mark.parametrize("path", ["tiles", "sprites"])
def test_group_cutter_affects_all_geometry_types_in_that_group_only(tmp_path, path):
    with compile_store(tmp_path / "a.luxar.zarr", config=make_viewer_config()) as store:
        group = store.add_group("group")
        for kind in KINDS:
            add_random_node(group, kind)
        store.add_points("other", np.float32([[3, 0, 0]]), radii=0.2)
    scene = luxar_blender.open(tmp_path / "a.luxar.zarr", SIZE)
    scene.set(render_path=path)
    uncut = scene.render()
    scene["group"].cut("x>0")
    image = scene.render()
    # Points and splats are culled by centre, so their footprints extend past the plane.
    assert uncut[:, 87:110].any() and not image[:, 87:110].any()
    assert uncut[:, :73].any() and np.array_equal(image[:, :73], uncut[:, :73])
    assert uncut[:, 110:].any() and np.array_equal(image[:, 110:], uncut[:, 110:])


@pytest.mark.gpu
def test_add_cutter_operator_removes_camera_facing_side(tmp_path):
    scene = open_points_scene(tmp_path / "a.luxar.zarr", [(-2, 0, -2), (2, 0, 2)])
    assert bpy.ops.luxar.add_cutter(shape="plane") == {"FINISHED"}
    ((x, _),) = find_blob_centers(scene.render())
    assert x < 80 and bpy.context.object.parent == scene.root.blender


@pytest.mark.gpu
def test_cli_applies_crop_and_cut(row_scene, tmp_path):
    options = ["--size", "160x120", "--set", "dots.crop=x>-3", "--set", "cut=sphere:2,0,0,1"]
    assert (
        run(["render", str(tmp_path / "row.luxar.zarr"), "-o", str(tmp_path / "a.png"), *options])
        == 0
    )
    assert find_visible_x(read_png(tmp_path / "a.png")) == [-2, 0, 4]


def test_viewport_items_are_rebuilt_only_when_cutter_moves(row_scene):
    cutter, scene_sync = row_scene.cut("x>1"), SceneSync(is_interactive=True)

    def sync_items():
        scene_sync.invalidate_all()
        return scene_sync.sync_items(evaluate_depsgraph(row_scene.blender))

    before = sync_items()
    assert len(before[0].cutters) == 1 and sync_items() is before
    cutter.location.x += 1
    assert sync_items() is not before and sync_items()[0].geometry is before[0].geometry


def test_invalid_regions_raise_and_add_no_cutter(row_scene):
    for region, message in [
        ("t>1", "cut along x, y, z"),
        ("x>far", "a region is"),
        ("box:1,2,3", "a region is"),
        ("cone:0,0,0,1", "a region is"),
        ("sphere:0,0,0,nan", "a region is"),
        ("sphere:0,0,0,-1", "no volume"),
    ]:
        with pytest.raises(LuxarError, match=message):
            row_scene.cut(region)
    for _ in range(8):
        row_scene.cut("x>0")
    with pytest.raises(LuxarError, match="at most 8"):
        row_scene.cut("x>0")
