"""What `import_scene.luxar` creates and what it leaves unchanged."""

import shutil

import bpy
import luxar
import numpy as np
import pytest
from mathutils import Vector
from support.blender import get_draw_items, import_store, reset_blend_file
from support.stores import add_random_node, compile_store, edit_metadata, write_time_lapse

from luxar_blender.blender.data.loading import store_registry


def snapshot_blend_data():
    collection_names = ("objects", "meshes", "cameras", "collections")
    scene = bpy.context.scene
    return (
        [[*getattr(bpy.data, name)] for name in collection_names],
        scene.render.engine,
        scene.luxar.get_viewer_config(),
    )


def get_world_bounds(obj):
    corners = np.array([obj.matrix_world @ vertex.co for vertex in obj.data.vertices])
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def test_each_node_is_an_object_below_one_root(scene, four_kinds):
    root = import_store(four_kinds)
    parents = {obj.name: obj.parent and obj.parent.name for obj in scene.objects}
    assert parents == {
        **dict.fromkeys(("four", "four Camera")),
        **dict.fromkeys(("group", "mesh"), "four"),
        **dict.fromkeys(("points", "lines", "gsplats"), "group"),
    }
    assert root.type == scene.objects["group"].type == "EMPTY"
    box = scene.objects["points"].data
    assert (len(box.vertices), len(box.edges), len(box.polygons)) == (8, 12, 0)


def test_root_maps_y_up_to_z_up_and_scales_to_ten_units(scene, four_kinds):
    root = import_store(four_kinds)
    up = (root.matrix_world.to_3x3() @ Vector((0, 1, 0))).normalized()
    assert up[:] == pytest.approx((0, 0, 1), abs=1e-6)
    boxes = np.concatenate([get_world_bounds(obj) for obj in scene.objects if obj.type == "MESH"])
    assert np.ptp(boxes, axis=0).max() == pytest.approx(10, abs=0.01)


def test_bounding_box_matches_geometry(scene, four_kinds):
    import_store(four_kinds)
    item = get_draw_items()[0]
    positions = item.geometry.positions @ item.matrix[:3, :3].T + item.matrix[:3, 3]
    bounds = [positions.min(axis=0), positions.max(axis=0)]
    np.testing.assert_allclose(bounds, get_world_bounds(scene.objects["points"]), atol=1e-3)


def test_first_store_sets_look_and_engine(scene, four_kinds):
    import_store(four_kinds)
    assert (scene.luxar.exposure, scene.luxar.tone_mapping) == (0.5, "AgX")
    assert scene.objects["points"].luxar.intensity == pytest.approx(0.8)
    assert (scene.render.engine, scene.view_settings.view_transform) == ("LUXAR", "Standard")
    assert scene.camera.name == "four Camera"


def test_second_store_keeps_look_and_camera(scene, four_kinds, tmp_path):
    import_store(four_kinds)
    look, camera = scene.luxar.get_viewer_config(), scene.camera
    import_store(write_time_lapse(tmp_path / "b.luxar.zarr", config={"exposure": 3}), use_look=True)
    assert (scene.luxar.get_viewer_config(), scene.camera, len(bpy.data.cameras)) == (
        look,
        camera,
        1,
    )
    assert scene.luxar.dimensions["time"].value == 0


def test_a_second_store_can_share_the_coordinates_of_the_first(scene, tmp_path):
    for name, shift in (("a", 40), ("b", 47)):
        with compile_store(tmp_path / f"{name}.luxar.zarr") as store:
            store.add_points(name, np.array([[43, 0, 0], [shift, 1, 2]], "f4"))
        import_store(tmp_path / f"{name}.luxar.zarr", scale="match")
    first, second = get_draw_items()
    np.testing.assert_allclose(first.matrix, second.matrix, atol=1e-5)


def test_camera_and_look_import_can_be_disabled(scene, four_kinds):
    import_store(four_kinds, use_camera=False, use_look=False)
    assert (scene.camera, scene.luxar.exposure, scene.render.engine) == (None, 0, "BLENDER_EEVEE")


def test_non_default_engine_and_view_transform_are_preserved(scene, four_kinds):
    scene.render.engine = "CYCLES"
    import_store(four_kinds)
    assert (scene.render.engine, scene.view_settings.view_transform) == ("CYCLES", "AgX")


@pytest.mark.parametrize("moved", [False, True])
def test_only_the_untouched_startup_cube_is_hidden(scene, four_kinds, moved):
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    bpy.data.objects["Cube"].location.x = moved
    bpy.context.view_layer.update()
    import_store(four_kinds)
    assert bpy.data.objects["Cube"].hide_render != moved


@pytest.mark.parametrize("suffix", ["", "/", "/zarr.json", "/.", "/group/.."])
def test_store_path_is_normalized(scene, four_kinds, suffix):
    root = import_store(f"{four_kinds}{suffix}")
    assert (root.name, root.luxar.filepath) == ("four", str(four_kinds))


def test_hidden_group_hides_its_children_on_import(scene, tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr") as store:
        add_random_node(store.add_group("off", layer=True, visible=False), "lines")
        add_random_node(store, "points")
    import_store(tmp_path / "a.luxar.zarr")
    assert len(get_draw_items()) == 1
    scene.objects["off"].luxar.visible = True
    assert len(get_draw_items()) == 2


def test_the_slice_follows_the_dimension(scene, tmp_path):
    config = {"dimensions": luxar.DimensionsConfig(current_step=[0, 0, 0, 2])}
    import_store(write_time_lapse(tmp_path / "a.luxar.zarr", config=config))
    assert scene.luxar.dimensions["time"].value == 2
    [initial] = get_draw_items()
    scene.luxar.dimensions["time"].value = 3
    [later] = get_draw_items()
    assert later.geometry.count == initial.geometry.count == 50
    assert not np.array_equal(later.geometry.positions, initial.geometry.positions)


def test_a_sheared_transform_is_kept(scene, tmp_path):
    shear = np.array([[1, 0.7, 0, 2], [0, -1, 0, 0], [0.2, 0, 3, 1], [0, 0, 0, 1]], "f4")
    with compile_store(tmp_path / "a.luxar.zarr") as store:
        add_random_node(store, "lines")
        add_random_node(store, "points", transform=shear)
    import_store(tmp_path / "a.luxar.zarr")
    unsheared, sheared = get_draw_items()
    np.testing.assert_allclose(np.linalg.inv(unsheared.matrix) @ sheared.matrix, shear, atol=1e-5)


def delete_store(store):
    shutil.rmtree(store)


def replace_with_empty_directory(store):
    shutil.rmtree(store)
    store.mkdir()


def set_future_version(store):
    with edit_metadata(store) as root:
        root["attributes"]["format_version"] = "9.0"


def set_unknown_encoding(store):
    with edit_metadata(store, "mesh/vertices") as array:
        array["attributes"]["encoding"] = {"name": "novel"}


def corrupt_chunk(store):
    (store / "mesh/vertices/c/0/0").write_bytes(b"rubbish")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (delete_store, "no such"),
        (replace_with_empty_directory, "not a Luxar store"),
        (set_future_version, "version"),
        (set_unknown_encoding, "'mesh'.*novel"),
        (corrupt_chunk, "'mesh'"),
    ],
)
def test_failed_import_is_rolled_back(scene, four_kinds, tmp_path, damage, cause):
    store = shutil.copytree(four_kinds, tmp_path / "bad.luxar.zarr")
    damage(store)
    before = snapshot_blend_data()
    with pytest.raises(RuntimeError, match=f"bad.luxar.zarr.*{cause}") as failure:
        import_store(store)
    assert len(str(failure.value).strip().splitlines()) == 1
    assert snapshot_blend_data() == before
    assert store_registry.slice_cache.used_bytes == 0


def test_reimport_reads_rewritten_store(scene, tmp_path):
    for count in (20, 30):
        shutil.rmtree(tmp_path / "a.luxar.zarr", ignore_errors=True)
        with compile_store(tmp_path / "a.luxar.zarr") as store:
            add_random_node(store, "points", count=count)
        import_store(tmp_path / "a.luxar.zarr")
    assert [item.geometry.count for item in get_draw_items()] == [30, 30]


def test_an_import_can_be_undone_and_redone(scene, four_kinds):
    reset_blend_file()
    bpy.ops.ed.undo_push(message="start")
    import_store(four_kinds)
    bpy.ops.ed.undo_push(message="import")
    bpy.ops.ed.undo()
    assert (
        not bpy.data.objects and not get_draw_items() and store_registry.slice_cache.used_bytes == 0
    )
    bpy.ops.ed.redo()
    assert len(get_draw_items()) == 4
