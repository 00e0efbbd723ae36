"""Deleting, removing and restoring the objects of a store, and listing linked ones."""

from types import SimpleNamespace

import bpy
import numpy as np
import pytest
from support.blender import get_depsgraph, get_draw_items, import_store, reset_blend_file
from support.stores import write_time_lapse

from luxar_blender.api import Scene
from luxar_blender.blender import sources
from luxar_blender.blender.data.loading import store_registry
from luxar_blender.blender.ui.layers import LUXAR_UL_layers

NAMES = ["four", "group", "gsplats", "lines", "mesh", "points"]


@pytest.fixture
def objects(scene, four_kinds):
    import_store(four_kinds, use_camera=False).location = (1, 2, 3)
    scene.objects["group"].rotation_euler = (0.1, 0.2, 0.3)
    get_depsgraph()
    return scene.objects


def get_transforms():
    return np.array([[*item.matrix.ravel(), item.unit] for item in get_draw_items()])


def assert_transforms(expected):
    np.testing.assert_allclose(get_transforms(), expected, atol=1e-4)


def delete_objects(*objects):
    with bpy.context.temp_override(selected_objects=objects):
        bpy.ops.object.delete()


@pytest.mark.parametrize("names", [["four"], ["group"], ["four", "group"]], ids=str)
@pytest.mark.parametrize("delete", [delete_objects, lambda *objs: bpy.data.batch_remove(objs)])
def test_layers_keep_world_transforms_and_reload_restores_parents(objects, names, delete):
    expected = get_transforms()
    delete(*(objects[name] for name in names))
    assert_transforms(expected)
    sources.reload(bpy.context.scene, objects["points"])
    assert sorted(objects.keys()) == NAMES
    assert [objects[name].parent.name for name in ("points", "group")] == ["group", "four"]
    assert_transforms(expected)


def test_layer_animation_survives_root_deletion(objects, scene):
    for frame in (1, 3):
        objects["mesh"].location.x = frame
        objects["mesh"].keyframe_insert("location", frame=frame)
    scene.frame_set(3)
    expected = get_transforms()
    scene.frame_set(1)
    bpy.data.objects.remove(objects["four"])
    scene.frame_set(3)
    assert_transforms(expected)
    sources.reload(scene, objects["mesh"])
    assert sorted(objects.keys()) == NAMES
    assert_transforms(expected)


def test_transforms_after_parent_deletion_survive_save_and_redo(objects, tmp_path):
    expected = get_transforms()
    bpy.ops.ed.undo_push()
    bpy.ops.ed.undo_push()
    bpy.data.objects.remove(objects["four"])
    bpy.ops.ed.undo_push()
    for step in (bpy.ops.ed.undo, bpy.ops.ed.redo):
        step()
        assert_transforms(expected)
    bpy.data.objects.remove(bpy.data.objects["group"])
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
    assert_transforms(expected)


def test_reload_restores_deleted_layers_but_does_not_duplicate_detached_ones(objects, four_kinds):
    other_root = import_store(four_kinds)
    mesh = objects["mesh"]
    mesh.parent, mesh.matrix_world = None, mesh.matrix_world.copy()
    expected = get_transforms()
    delete_objects(objects["lines"], objects["points.001"])
    sources.reload(bpy.context.scene, mesh)
    assert "points.001" not in objects and mesh.parent is None
    sources.reload(bpy.context.scene, other_root)
    assert len(objects) == 12
    assert_transforms(expected)


def test_remove_deletes_one_import_and_its_data(objects, tmp_path):
    expected, scene = get_transforms(), Scene()
    root = scene.add(write_time_lapse(tmp_path / "t.luxar.zarr"))
    root.cut("x>0")
    bpy.context.view_layer.objects.active = objects["points.001"]
    assert bpy.ops.luxar.remove() == {"FINISHED"}
    assert sorted(bpy.data.objects.keys()) == NAMES and not scene.dimensions
    assert_transforms(expected)
    scene["group"].remove()
    assert sorted(objects.keys()) == ["four", "mesh"]
    scene.root.remove()
    assert not any(
        (
            bpy.data.objects,
            bpy.data.meshes,
            bpy.data.collections,
            store_registry.slice_cache.used_bytes,
        )
    )


@pytest.mark.parametrize("instanced", [True, False])
def test_a_linked_store_is_in_the_layer_list(objects, tmp_path, instanced):
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "library.blend"))
    reset_blend_file()
    directory = f"{tmp_path}/library.blend/Collection/"
    bpy.ops.wm.link(directory=directory, filename="four", instance_collections=instanced)
    ui_list = SimpleNamespace(filter_name="", bitflag_filter_item=1)
    flags, _ = LUXAR_UL_layers.filter_items(ui_list, bpy.context, bpy.data, "objects")
    listed = [index for index, flag in enumerate(flags) if flag]
    assert sorted(bpy.data.objects[index].name for index in listed) == NAMES
    bpy.context.window_manager.luxar_layer_index = listed[-1]
    assert bpy.context.object.name == ("four" if instanced else "points")
    assert bpy.context.window_manager.luxar_layer_index in listed
    if instanced:
        bpy.ops.object.make_override_library()
        bpy.context.scene.objects["points"].luxar.visible = False
        assert len(get_draw_items()) == 3
