"""Standard Blender operations on Luxar objects."""

import gc
import weakref

import bpy
import numpy as np
import pytest
from mathutils import Euler, Matrix
from support.blender import (
    assert_images_similar,
    get_depsgraph,
    get_draw_items,
    import_store,
    render_rgb,
    render_with_operator,
)

from luxar_blender.blender.objects.placement import get_node_to_object


@pytest.fixture
def objects(scene, four_kinds):
    import_store(four_kinds)
    return scene.objects


def select_objects(*targets):
    bpy.ops.object.select_all(action="DESELECT")
    for obj in targets:
        obj.select_set(True)
    bpy.context.view_layer.objects.active = targets[0]


def assert_same_transforms(before, after):
    assert len(before) == len(after)
    for a, b in zip(before, after, strict=True):
        np.testing.assert_allclose(b.matrix, a.matrix, atol=1e-4)
        assert b.unit == pytest.approx(a.unit, rel=1e-5)


def test_data_follows_its_object(objects):
    before = get_draw_items()
    transform = Matrix.LocRotScale((1, 2, 3), Euler((0.3, 0.2, 0.1)), (2, 2, 2))
    objects["group"].matrix_world = transform @ objects["group"].matrix_world
    after = get_draw_items()
    np.testing.assert_allclose(after[0].matrix, np.array(transform) @ before[0].matrix, atol=1e-5)
    assert_same_transforms(before[3:], after[3:])
    assert after[0].geometry is before[0].geometry


@pytest.mark.gpu
def test_scaling_the_root_changes_neither_brightness_nor_sizes(objects, scene):
    before = render_rgb()
    transform = Matrix.LocRotScale((5, 0, -2), Euler((1, 2, 3)), (0.1, 0.1, 0.1))
    for obj in (objects["four"], scene.camera):
        obj.matrix_world = transform @ obj.matrix_world
    assert_images_similar(before, render_rgb())


@pytest.mark.parametrize(
    "operation",
    [
        lambda: bpy.ops.object.origin_set(type="ORIGIN_CURSOR"),
        lambda: bpy.ops.object.transform_apply(),
        lambda: bpy.ops.object.parent_clear(type="CLEAR_KEEP_TRANSFORM"),
    ],
    ids=["set origin", "apply transform", "clear parent"],
)
def test_world_space_preserving_operators_do_not_move_data(objects, scene, operation):
    objects["points"].location, objects["points"].rotation_euler = (1, 0, 0.5), (0.4, 0, 1)
    scene.cursor.location = (3, 2, 1)
    before = get_draw_items()
    select_objects(objects["points"])
    operation()
    assert_same_transforms(before, get_draw_items())


@pytest.mark.parametrize("with_children", [False, True])
def test_applying_root_transform_does_not_move_data_or_axes(objects, with_children):
    root = objects["four"]
    root.location, root.scale = (1, 2, 3), root.scale * 0.3
    before, axes = get_draw_items(), np.array(root.matrix_world) @ get_node_to_object(root)
    select_objects(root, *(root.children_recursive if with_children else ()))
    bpy.ops.object.transform_apply()
    assert root.scale[:] == (1, 1, 1)
    assert_same_transforms(before, get_draw_items())
    np.testing.assert_allclose(
        np.array(root.matrix_world) @ get_node_to_object(root), axes, atol=1e-5
    )


def test_root_empty_display_size_does_not_affect_data(objects):
    before = get_draw_items()
    objects["four"].empty_display_size *= 5
    assert_same_transforms(before, get_draw_items())


def test_selecting_layer_list_row_selects_its_object(objects):
    manager = bpy.context.window_manager
    manager.luxar_layer_index = index = bpy.data.objects.keys().index("lines")
    assert bpy.context.selected_objects == [bpy.context.object] == [objects["lines"]]
    assert manager.luxar_layer_index == index


def test_renaming_changes_nothing(objects):
    before = get_draw_items()
    for obj in [*objects]:
        obj.name = obj.name[::-1]
    assert [item.geometry for item in get_draw_items()] == [item.geometry for item in before]


def test_hide_render_excludes_object(objects):
    objects["lines"].hide_render = True
    assert len(get_draw_items()) == 3


def test_zero_scale_object_is_not_drawn(objects):
    objects["points"].scale = (0, 0, 0)
    assert len(get_draw_items()) == 3
    objects["four"].scale = (0, 0, 0)
    assert get_draw_items() == ()


@pytest.mark.parametrize("linked", [False, True])
def test_a_duplicate_shares_the_data_and_has_its_own_look(objects, linked):
    select_objects(objects["points"])
    bpy.ops.object.duplicate(linked=linked)
    bpy.context.object.luxar.gamma = 2
    original, copy, *_ = get_draw_items()
    assert copy.geometry is original.geometry
    assert (original.style.gamma, copy.style.gamma) == (1, 2)


def test_collection_instance_shares_geometry_and_applies_transform(objects, scene):
    before = get_draw_items()
    instancer = bpy.data.objects.new("copy", None)
    instancer.instance_type = "COLLECTION"
    instancer.instance_collection = bpy.data.collections["four"]
    instancer.location, instancer.scale = (20, 0, 0), (0.5, 0.5, 0.5)
    scene.collection.objects.link(instancer)
    bpy.context.view_layer.layer_collection.children["four"].exclude = True
    for a, b in zip(before, get_draw_items(), strict=True):
        assert b.geometry is a.geometry and b.unit == pytest.approx(a.unit / 2)
        np.testing.assert_allclose(b.matrix, np.array(instancer.matrix_world) @ a.matrix, atol=1e-5)


def test_deleting_an_object_frees_its_data(objects):
    geometries = [weakref.ref(item.geometry) for item in get_draw_items()]
    select_objects(objects["points"])
    bpy.ops.object.delete()
    get_depsgraph()
    gc.collect()
    assert [reference() is None for reference in geometries] == [True, False, False, False]


def test_nodes_keep_transforms_after_root_deletion(objects):
    before = get_draw_items()
    bpy.data.objects.remove(objects["four"])
    assert_same_transforms(before, get_draw_items())


@pytest.mark.gpu
def test_f12_matches_direct_render(objects, tmp_path):
    assert np.abs(render_with_operator(tmp_path).astype(int) - render_rgb()).max() <= 1


@pytest.mark.gpu
def test_text_object_uses_material_color_and_occludes_data(objects, scene, tmp_path):
    scene.luxar.tone_mapping = "None"
    before = render_rgb()
    bpy.ops.object.text_add(rotation=(np.pi / 2, 0, 0), location=(0, -7, 0))
    text = bpy.context.object.data
    text.body, text.size, text.align_x, text.align_y = "I", 14, "CENTER", "CENTER"
    text.materials.append(material := bpy.data.materials.new("red"))
    material.node_tree.nodes["Principled BSDF"].inputs["Base Color"].default_value = (1, 0, 0, 1)
    stroke = render_with_operator(tmp_path)[26:46, 48].astype(int)
    assert np.ptp(before[26:46, 48], axis=0).min() > 30
    assert np.ptp(stroke, axis=0).max() <= 1 and stroke[0, 0] > 150 > stroke[0, 1]
