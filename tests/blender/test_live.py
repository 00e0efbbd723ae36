"""Interactive `SceneSync` tracks every change and reuses unchanged items."""

import shutil

import bpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.blender import (
    InteractiveSceneSync,
    get_depsgraph,
    get_draw_items,
    import_store,
    reset_blend_file,
)

import luxar_blender
from luxar_blender.blender.common.camera import build_camera_view
from luxar_blender.blender.sync import drawing
from luxar_blender.render.inputs.frame import have_same_identities


@pytest.fixture
def scene_sync(scene, four_kinds):
    import_store(four_kinds)
    with InteractiveSceneSync() as scene_sync:
        yield scene_sync


def test_unrelated_changes_reuse_item_tuple(scene_sync, scene):
    bpy.ops.mesh.primitive_cube_add()
    before = scene_sync.wait_for_items()
    scene.luxar.exposure = 2
    scene.camera.location.x += 1
    scene.objects["points"].select_set(True)
    scene.collection.objects.link(bpy.data.objects.new("unrelated", None))
    scene.frame_set(5)
    assert len(before) == 5 and scene_sync.wait_for_items() is before


def test_property_change_replaces_only_affected_item(scene_sync, scene):
    before = scene_sync.wait_for_items()
    scene.objects["lines"].luxar.gamma = 2
    assert [a is b for a, b in zip(before, scene_sync.wait_for_items(), strict=True)] == [
        1,
        0,
        1,
        1,
    ]


def test_group_property_change_updates_only_styles(scene_sync, scene):
    before = scene_sync.wait_for_items()
    scene.objects["group"].luxar.gamma = 2
    after = scene_sync.wait_for_items()
    assert have_same_identities(before, after) and [item.style.gamma for item in after] == [
        2,
        2,
        2,
        1,
    ]


def snapshot_items(draw_items):
    return [
        (
            item.geometry.positions.tobytes(),
            item.matrix.tobytes(),
            item.unit,
            item.role,
            repr(item.style),
        )
        for item in draw_items
    ]


def insert_keyframes(obj, value):
    for frame in (1, 20):
        obj.luxar.opacity, obj.location.y = value / frame, frame * value
        obj.luxar.keyframe_insert("opacity", frame=frame)
        obj.keyframe_insert("location", frame=frame)


def toggle_visibility(obj, _):
    obj.hide_viewport = obj.hide_render = not obj.hide_render


def reparent_mesh(obj, _):
    """Parent the "mesh" object to `obj`, compensating with the parent inverse matrix."""
    if (mesh := bpy.data.objects.get("mesh")) and obj not in (mesh, *mesh.children_recursive):
        mesh.parent, mesh.matrix_parent_inverse = obj, obj.matrix_world.inverted_safe()


def set_group_attributes(_, value):
    for obj in bpy.data.objects:
        if obj.type == "EMPTY":
            obj.luxar.intensity, obj.luxar.opacity = value, value


def move_vertex(obj, value):
    if obj.type == "MESH":
        obj.data.vertices[0].co.x += value
        obj.data.update()


EDITS = (
    lambda obj, value: setattr(obj.luxar, "intensity", value),
    lambda obj, value: setattr(obj.luxar, "window_max", value + 1),
    lambda obj, _: setattr(obj.luxar, "visible", not obj.luxar.visible),
    lambda obj, _: setattr(obj.luxar, "solo", not obj.luxar.solo),
    lambda obj, value: setattr(obj, "scale", (value,) * 3),
    lambda obj, _: setattr(obj, "parent", None),
    lambda obj, _: bpy.context.scene.collection.objects.link(obj.copy()),
    lambda obj, _: bpy.data.objects.remove(obj),
    lambda _, value: bpy.context.scene.frame_set(int(20 * value)),
    insert_keyframes,
    toggle_visibility,
    move_vertex,
    reparent_mesh,
    set_group_attributes,
    lambda obj, _: setattr(obj.luxar, "colormap", "fire"),
    lambda _, value: setattr(bpy.context.scene.luxar, "exposure", value),
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.sampled_from(EDITS), st.integers(0, 20), st.floats(0.1, 1), st.booleans()),
        min_size=6,
        max_size=12,
    )
)
def test_incremental_sync_matches_full_sync_after_random_edits(four_kinds, steps):
    luxar_blender.register()
    scene = reset_blend_file()
    import_store(four_kinds, use_camera=False)
    bpy.ops.mesh.primitive_cube_add()
    with InteractiveSceneSync() as scene_sync:
        scene_sync.wait_for_items()
        for edit, index, value, skip_check in steps:
            if scene.objects:
                edit(scene.objects[index % len(scene.objects)], value)
            if not skip_check:
                assert snapshot_items(scene_sync.wait_for_items()) == snapshot_items(
                    get_draw_items()
                )
        assert snapshot_items(scene_sync.wait_for_items()) == snapshot_items(get_draw_items())


def test_reopened_file_shows_readable_layers_and_reports_errors(scene, four_kinds, tmp_path):
    store = shutil.copytree(four_kinds, tmp_path / "a.luxar.zarr")
    import_store(store)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"))
    (store / "mesh/vertices/c/0/0").write_bytes(b"rubbish")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
    with InteractiveSceneSync() as scene_sync:
        assert len(scene_sync.wait_for_items()) == 3
        [(uid, error)] = scene_sync.errors.items()
    assert uid == bpy.data.objects["mesh"].session_uid and "'vertices'" in error


@pytest.mark.gpu
def test_look_change_causes_no_upload_or_shader_compilation(scene_sync, scene):
    from luxar_blender.render.device.programs import get_program
    from luxar_blender.render.resources.gpu_context import get_gpu_context

    renderer = drawing.create_renderer()

    def draw():
        draw_items, view = (
            scene_sync.wait_for_items(),
            build_camera_view(get_depsgraph(), scene.camera, (96, 72)),
        )
        request = drawing.build_render_request(
            get_depsgraph().scene,
            scene_sync,
            draw_items,
            scene_sync.fit_view(view),
            transparent=False,
        )
        return renderer.render(*request).read_uint8().tobytes()

    scene.luxar.bloom_enabled = True
    sliders = [(scene.luxar, key) for key in ("exposure", "global_offset", "global_gamma")]
    sliders += [(scene.luxar, f"bloom_{key}") for key in ("strength", "radius", "threshold")]
    sliders += [(scene.objects["gsplats"].luxar, key) for key in ("window_min", "window_max")]
    for name in ("group", "points", "lines", "mesh"):
        node = scene.objects[name].luxar
        sliders += [(node, key) for key in ("intensity", "offset", "gamma")]
    sliders.append((scene.objects["group"].luxar, "opacity"))
    images = {draw()}
    before = get_gpu_context().upload_count, get_program.cache_info().currsize
    for group, key in sliders:
        initial = getattr(group, key)
        setattr(group, key, initial - 0.3 if initial > 0.5 else initial + 0.3)
        images.add(draw())
        setattr(group, key, initial)
    assert len(images) == len(sliders) + 1
    assert (get_gpu_context().upload_count, get_program.cache_info().currsize) == before
