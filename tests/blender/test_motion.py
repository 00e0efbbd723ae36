"""Auto-rotate, auto-dolly and waypoints as keyframes."""

import math

import bpy
import luxar
import numpy as np
import pytest
from luxar.core import trajectories
from support import corners
from support.blender import import_store
from support.stores import add_random_node, compile_store, make_dimension, points

import luxar_blender
from luxar_blender.blender.importing.cameras import add_camera
from luxar_blender.blender.objects.placement import get_node_to_object
from luxar_blender.blender.tools.assign import assign_setting

CAMERA_POSITION = (0, 3, 4)


def import_with_camera_config(tmp_path, **config):
    view = corners.make_camera(position=CAMERA_POSITION, target=(0, 0, 0))
    with compile_store(tmp_path / "a.luxar.zarr", config={"camera": view, **config}) as scene:
        add_random_node(scene, "points")
    return import_store(tmp_path / "a.luxar.zarr")


def get_camera_pose(root, frame):
    """Return the camera's position and direction at `frame`, in store coordinates."""
    scene = bpy.context.scene
    scene.frame_set(int(frame), subframe=frame % 1)
    to_world = np.array(root.matrix_world) @ get_node_to_object(root)
    pose = np.linalg.inv(to_world) @ np.array(scene.camera.matrix_world)
    return pose[:3, 3], -pose[:3, 2] / np.linalg.norm(pose[:3, 2])


def approx_camera_position(root, frame):
    return pytest.approx(get_camera_pose(root, frame)[0], abs=1e-3)


def test_static_camera_has_no_rig(scene, tmp_path):
    import_with_camera_config(tmp_path)
    assert scene.camera.parent is None and scene.frame_end == 250


@pytest.mark.parametrize(
    ("axis", "quarter_turn"),
    [
        ("vertical", (5, 0, 0)),
        ("world-y", (4, 3, 0)),
        ("horizontal", (0, -4, 3)),
        ("view", CAMERA_POSITION),
    ],
)
def test_auto_rotate_orbits_the_target(scene, tmp_path, axis, quarter_turn):
    root = import_with_camera_config(
        tmp_path, auto_rotate=True, auto_rotate_speed=6, auto_rotate_axis=axis
    )
    assert (scene.frame_start, scene.frame_end) == (1, 240)
    assert (
        approx_camera_position(root, 1) == CAMERA_POSITION
        and approx_camera_position(root, 241) == CAMERA_POSITION
    )
    assert (
        approx_camera_position(root, 61) == quarter_turn
        and approx_camera_position(root, 301) == quarter_turn
    )


def test_auto_dolly_moves_in_and_then_out(scene, tmp_path):
    root = import_with_camera_config(
        tmp_path, auto_dolly=True, auto_dolly_amplitude_percent=25, auto_dolly_period=2
    )
    frames = np.arange(0, 100, 5)
    distances = [np.linalg.norm(get_camera_pose(root, 1 + frame)[0]) for frame in frames]
    assert distances == pytest.approx(5 / 1.25 ** np.sin(math.tau * frames / 48), rel=0.01)


def test_an_orthographic_dolly_zooms(scene, tmp_path):
    root = import_with_camera_config(
        tmp_path, auto_dolly=True, auto_dolly_period=2, control_type="ortho"
    )
    initial_scale = scene.camera.data.ortho_scale
    get_camera_pose(root, 13)
    assert scene.camera.data.ortho_scale == pytest.approx(initial_scale / 1.15)


def test_the_motion_can_be_added_changed_and_removed(scene, tmp_path):
    root = import_with_camera_config(tmp_path)
    scene.luxar.auto_rotate = True
    for speed, frame in ((6, 61), (12, 31)):
        scene.luxar.auto_rotate_speed = speed
        bpy.ops.luxar.animate_camera()
        assert approx_camera_position(root, frame) == (5, 0, 0)
    scene.luxar.auto_rotate = False
    bpy.ops.luxar.animate_camera()
    assert approx_camera_position(root, 40) == CAMERA_POSITION


def test_a_camera_keeps_its_own_keyframes(scene, tmp_path):
    root = import_with_camera_config(tmp_path)
    scene.camera.keyframe_insert("location", frame=1)
    scene.camera.location *= 2
    scene.camera.keyframe_insert("location", frame=61)
    scene.luxar.auto_rotate, scene.luxar.auto_rotate_speed = True, 6
    bpy.ops.luxar.animate_camera()
    assert approx_camera_position(root, 1) == CAMERA_POSITION and approx_camera_position(
        root, 61
    ) == (10, 0, 0)


def test_a_preset_sets_the_vertical_field_of_view(scene, tmp_path):
    import_with_camera_config(tmp_path)
    bpy.ops.luxar.set_fov(preset="85mm Portrait")
    assert math.degrees(scene.camera.data.angle_y) == pytest.approx(29)


def test_waypoints_become_keyframes(scene, tmp_path):
    root = import_store(corners.write_scene("waypoint-first", tmp_path / "a.luxar.zarr"))
    story, settings = scene.luxar.dimensions["story"], scene.luxar
    assert scene.frame_end == 24 * (2 + 3.5 + 3.5)
    for frame in (1, 48):
        assert approx_camera_position(root, frame) == (1.5, 1.2, 4)
        assert (story.value, settings.exposure, settings.tone_mapping) == (0, 0, "ACES")
    assert approx_camera_position(root, 100) == (1.5, 1.2, 4)
    assert (story.value, settings.exposure) == (1, 1)
    assert math.degrees(scene.camera.data.angle_y) == pytest.approx(30)
    assert approx_camera_position(root, scene.frame_end) == (-4, 3, -3)
    assert (settings.tone_mapping, settings.bloom_enabled) == ("AgX", True)


def test_assigned_waypoint_gives_static_camera(scene, tmp_path):
    store = corners.write_scene("waypoint-first", tmp_path / "a.luxar.zarr")
    root = import_store(store, use_camera=False)
    assign_setting(scene, "story", "2")
    add_camera(scene, root)
    assert approx_camera_position(root, 1) == (-4, 3, -3) and approx_camera_position(root, 100) == (
        -4,
        3,
        -3,
    )


def import_two_waypoints(tmp_path, config=None, **transition):
    """Import waypoints that move the camera from (0, 0, 2) to (8, 0, 2), looking along -Z."""
    waypoints = [
        luxar.Waypoint({"stop": 0}, corners.make_camera(position=(0, 0, 2), target=(0, 0, 0))),
        luxar.Waypoint(
            {"stop": 1}, corners.make_camera(position=(8, 0, 2), target=(8, 0, 0)), **transition
        ),
    ]
    config = {"waypoints": waypoints, **(config or {})}
    with compile_store(
        tmp_path / "a.luxar.zarr", [*"xyz", make_dimension("stop", 2)], config=config
    ) as store:
        store.add_points("points", **points(20, 4), extend_to_all=["stop"])
    return import_store(tmp_path / "a.luxar.zarr")


VIEW_HEIGHT = 4 * math.tan(math.radians(23.5))


@pytest.mark.parametrize(
    ("trajectory", "midway"),
    [
        (None, (4, 0, 2)),
        ("straight", (4, 0, 2)),
        ("fly-through", (4, 0, 2)),
        (trajectories.Arc(lift=1), (4, 0, 10)),
        ("zoom-pan", (4, 0, 2 * math.hypot(1, 8 / VIEW_HEIGHT))),
        (trajectories.Swing(pivot=(4, 0, 0)), (4, 0, math.sqrt(20))),
        (trajectories.Via(corners.make_camera(position=(4, 0, 9), target=(4, 0, 0))), (4, 0, 9)),
    ],
)
def test_transitions_follow_trajectory(scene, tmp_path, trajectory, midway):
    root = import_two_waypoints(tmp_path, trajectory=trajectory, duration_ms=1000)
    assert approx_camera_position(root, 49) == (0, 0, 2) and approx_camera_position(root, 73) == (
        8,
        0,
        2,
    )
    assert approx_camera_position(root, 61) == midway
    faces_travel_direction = get_camera_pose(root, 61)[1][0] > 0.99
    assert faces_travel_direction == (trajectory == "fly-through")


@pytest.mark.parametrize(
    ("easing", "fraction"),
    [("linear", 0.25), (None, 0.15625), ("smooth", 0.103516), ("cruise", 0.1875)],
)
def test_transitions_follow_easing(scene, tmp_path, easing, fraction):
    root = import_two_waypoints(tmp_path, easing=easing, duration_ms=1000)
    assert approx_camera_position(root, 55) == (8 * fraction, 0, 2)


def test_zero_duration_transition_is_instant(scene, tmp_path):
    root = import_two_waypoints(tmp_path, duration_ms=0)
    assert approx_camera_position(root, 48) == (0, 0, 2) and approx_camera_position(root, 49) == (
        8,
        0,
        2,
    )


@pytest.mark.gpu
@pytest.mark.parametrize("reveal", ["immediate", "on_arrival"])
def test_reveal_mode_controls_when_overlays_appear(tmp_path, reveal):
    destination = corners.make_camera(position=(8, 0, 2), target=(8, 0, 0))
    config = {
        "waypoints": [luxar.Waypoint({"stop": 1}, destination, duration_ms=1000, reveal=reveal)]
    }
    with compile_store(
        tmp_path / "a.luxar.zarr", [*"xyz", make_dimension("stop", 2)], config=config
    ) as store:
        store.add_points("points", **points(20, 4), extend_to_all=["stop"], opacity=0.0)
        for row, stops in enumerate([(0, 0.4), (0, 1), (0.6, 1)]):
            store.add_text(
                "WW", position=(0.5, row / 3 + 0.1), font_size=0.15, visible_range={"stop": stops}
            )
    with luxar_blender.open(tmp_path / "a.luxar.zarr", (120, 90)) as scene:
        scene.set(overlays_enabled=True)
        visible_rows = []
        for frame in (48, 60, 73):
            bpy.context.scene.frame_set(frame)
            visible_rows.append((scene.render().reshape(3, -1).max(axis=1) > 128).tolist())
    assert visible_rows == [[1, 1, 0], [0, 1, reveal == "immediate"], [0, 1, 1]]


def test_speed_sets_transition_duration_from_perceived_length(scene, tmp_path):
    import_two_waypoints(tmp_path, speed=2)
    assert scene.frame_end == round(24 * (4 + math.sqrt(2) * 8 / VIEW_HEIGHT / 2))


def test_dimension_playback_triggers_transitions(scene, tmp_path):
    playing = luxar.AnimationConfig(playing=True, target_fps=0.5, loop="once")
    root = import_two_waypoints(tmp_path, {"animation": [*[luxar.AnimationConfig()] * 3, playing]})
    assert scene.frame_end == 96
    assert (
        approx_camera_position(root, 48) == (0, 0, 2)
        and approx_camera_position(root, 67) == (4, 0, 2)
        and approx_camera_position(root, 96) == (8, 0, 2)
    )
