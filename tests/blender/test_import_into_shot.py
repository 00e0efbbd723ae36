"""An import from the menu leaves a shot that the user has set up as it is."""

import bpy
import pytest
from support.blender import import_store

from luxar_blender.blender.ui.import_operator import get_interactive_defaults

EDITS = {
    "object": lambda scene: bpy.ops.mesh.primitive_monkey_add(),
    "moved camera": lambda scene: setattr(scene.camera, "location", (0, -9, 1)),
    "keyed camera": lambda scene: scene.camera.keyframe_insert("location"),
    "lens": lambda scene: setattr(scene.camera.data, "lens", 85),
    "view transform": lambda scene: setattr(scene.view_settings, "view_transform", "Filmic"),
}


@pytest.fixture
def startup_scene(scene):
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    return bpy.context.scene


def get_shot_settings(scene):
    render, view = scene.render, scene.view_settings
    return scene.camera, render.engine, render.fps, view.view_transform, render.dither_intensity


@pytest.mark.parametrize("edit", EDITS)
def test_shot_keeps_camera_engine_and_view_transform(startup_scene, four_kinds, edit):
    EDITS[edit](startup_scene)
    expected = get_shot_settings(startup_scene)
    import_store(four_kinds, **get_interactive_defaults(startup_scene))
    assert get_shot_settings(startup_scene) == expected
    assert startup_scene.luxar.exposure == 0.5 and not startup_scene.objects["Cube"].hide_render


def test_startup_scene_takes_camera_and_engine(startup_scene, four_kinds):
    import_store(four_kinds, **get_interactive_defaults(startup_scene))
    assert (startup_scene.camera.name, startup_scene.render.engine) == ("four Camera", "LUXAR")
    assert startup_scene.objects["Cube"].hide_render


def test_shot_without_a_camera_gets_one(scene, four_kinds):
    bpy.ops.mesh.primitive_monkey_add()
    import_store(four_kinds, **get_interactive_defaults(scene))
    assert (scene.camera.name, scene.render.engine) == ("four Camera", "BLENDER_EEVEE")
