"""Generated motion follows the frame rate and the keyframes of dimensions."""

import bpy
import luxar
import numpy as np
import pytest
from support import corners
from support.blender import import_store
from support.stores import compile_store, make_dimension, points

from luxar_blender import cli
from luxar_blender.blender.common.keyframes import find_curve, get_fcurves
from luxar_blender.blender.dimensions import timeline
from luxar_blender.blender.objects.placement import get_node_to_object
from luxar_blender.cli import render

WAYPOINTS = [
    luxar.Waypoint(
        {"stop": index},
        corners.make_camera(position=(4 * index, 0, 2 + index), target=(4 * index, 0, 0)),
        duration_ms=1000,
        rendering={"exposure": index} if index else None,
    )
    for index in range(3)
]
PLAYING = luxar.AnimationConfig(playing=True, target_fps=2, loop="loop")
CONFIGS = {
    "rotation": {"auto_rotate": True, "auto_rotate_speed": 30},
    "dolly": {"auto_dolly": True, "auto_dolly_period": 2},
    "tour": {"waypoints": WAYPOINTS},
    "playback": {"animation": [*[luxar.AnimationConfig()] * 3, PLAYING]},
}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stores")
    for name, config in CONFIGS.items():
        dimensions = [*"xyz", make_dimension("stop", 3)]
        with compile_store(directory / f"{name}.luxar.zarr", dimensions, config=config) as store:
            store.add_points("points", **points(20, 4), extend_to_all=["stop"])
    return {name: directory / f"{name}.luxar.zarr" for name in CONFIGS}


def get_state(frame):
    """Return the camera position in store coordinates, the "stop" value and the exposure."""
    scene = bpy.context.scene
    scene.frame_set(frame)
    root = next(obj for obj in scene.objects if obj.luxar.kind == "store")
    to_world = np.array(root.matrix_world) @ get_node_to_object(root)
    position = (np.linalg.inv(to_world) @ np.array(scene.camera.matrix_world))[:3, 3]
    return [*position, scene.luxar.dimensions["stop"].get_position(), scene.luxar.exposure]


def expect_waypoint(index):
    return pytest.approx([4 * index, 0, 2 + index, index, index], abs=1e-3)


def sample_motion():
    """Return the duration in seconds, and the state at every half second."""
    bpy.context.view_layer.update()
    scene = bpy.context.scene
    frames = range(1, scene.frame_end + 1, scene.render.fps // 2)
    return [scene.frame_end / scene.render.fps, *np.ravel([get_state(frame) for frame in frames])]


def load_scene(*arguments):
    return render.load_scene(str(arguments[0]), parse_arguments(*arguments))


def parse_arguments(*arguments):
    return cli.build_parser("luxar").parse_args(["render", *map(str, arguments)])


def save_blend(tmp_path):
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"))
    return tmp_path / "a.blend"


@pytest.mark.parametrize("name", CONFIGS)
def test_frame_rate_keeps_the_motion(scene, paths, name):
    import_store(paths[name])
    expected = pytest.approx(sample_motion(), abs=2e-3)
    for rate in np.random.default_rng(0).integers(1, 60, 4).tolist():
        scene.render.fps = 2 * rate
        assert sample_motion() == expected


@pytest.mark.gpu
@pytest.mark.parametrize("name", CONFIGS)
def test_fps_option_keeps_the_motion(paths, tmp_path, name):
    load_scene(paths[name])
    expected, blend = pytest.approx(sample_motion(), abs=2e-3), save_blend(tmp_path)
    for source in (paths[name], blend):
        assert load_scene(source, "--fps", 60).render.fps == 60
        assert sample_motion() == expected


@pytest.mark.parametrize("name", CONFIGS)
def test_file_without_motion_metadata_is_retimed(scene, paths, tmp_path, name):
    import_store(paths[name])
    expected = pytest.approx(sample_motion(), abs=2e-3)
    for block in (scene, *bpy.data.objects, *bpy.data.cameras):
        for key in ("luxar_generated", "luxar_timing", "luxar_tour", "luxar_frame_range"):
            block.pop(key, None)
    collections = ("scenes", "objects", "cameras", "actions")
    counts = [len(getattr(bpy.data, collection)) for collection in collections]
    bpy.ops.wm.open_mainfile(filepath=str(save_blend(tmp_path)))
    assert [len(getattr(bpy.data, collection)) for collection in collections] == counts
    bpy.context.scene.render.fps = 60
    assert sample_motion() == expected


@pytest.mark.gpu
def test_fps_option_scales_a_saved_turntable_and_a_trimmed_range(paths, tmp_path):
    scene = load_scene(paths["tour"], "--turntable", 3, "--play", "stop")
    scene.frame_start, scene.frame_end = 25, 48
    scene = load_scene(save_blend(tmp_path), "--fps", 48)
    assert (scene.frame_start, scene.frame_end) == (49, 96)
    assert [get_state(frame)[3] for frame in (48, 49, 96, 97)] == [0, 1, 1, 2]


@pytest.mark.gpu
def test_play_option_shows_each_waypoint(paths, tmp_path):
    load_scene(paths["tour"])
    for source in (paths["tour"], blend := save_blend(tmp_path)):
        assert load_scene(source, "--play", "stop", "--fps", 5).frame_end == 3
        for index in range(3):
            assert get_state(1 + index) == expect_waypoint(index)
    load_scene(blend, "--set", "stop=2")
    assert get_state(1) == expect_waypoint(2)


def test_transitions_follow_bind_and_release(scene, paths):
    import_store(paths["tour"])
    bpy.ops.luxar.bind_dimension(dimension="stop", frames=90)
    assert get_state(30) == expect_waypoint(0) and get_state(55) == expect_waypoint(1)
    assert get_state(43)[0] == pytest.approx(2, abs=1e-3)
    assert get_state(90) == expect_waypoint(2)
    timeline.release_dimension(scene, "stop")
    assert get_state(1) == expect_waypoint(2)
    timeline.bind_dimension(scene, "stop")
    assert get_state(1) == expect_waypoint(0) and get_state(2) == expect_waypoint(1)


def test_transitions_follow_moved_keyframes_without_retiming_them(scene, paths):
    import_store(paths["tour"])
    curve = find_curve(scene.luxar.dimensions["stop"], "value")
    curve.keyframe_points[1].co.x = 11
    curve.update()
    assert get_state(10) == expect_waypoint(0) and get_state(35) == expect_waypoint(1)
    scene.render.fps = 48
    assert get_state(35)[0] == pytest.approx(2, abs=1e-3) and get_state(59) == expect_waypoint(1)
    assert [point.co.x for point in curve.keyframe_points] == [1, 11, 121]


def test_edits_survive_retiming(scene, paths):
    import_store(paths["tour"])
    target = scene.camera.parent.parent
    get_fcurves(target)[0].keyframe_points[3].co.y += 1
    get_fcurves(scene).remove(find_curve(scene.luxar, "exposure"))
    scene.camera.data.lens, scene.frame_end = 80, 100

    def list_keys():
        return [tuple(point.co) for curve in get_fcurves(target) for point in curve.keyframe_points]

    expected = list_keys()
    scene.render.fps = 60
    bpy.context.view_layer.update()
    assert (scene.frame_end, get_state(120)[3], get_state(121)[3]) == (100, 0, 1)
    timeline.bind_dimension(scene, "stop")
    assert list_keys() == expected and scene.camera.data.lens == 80
    assert find_curve(scene.luxar, "exposure") is None


@pytest.mark.gpu
@pytest.mark.parametrize("exposure", [0, -1])
def test_set_option_overrides_waypoints_and_keyframes(paths, tmp_path, exposure):
    assignment = ("--set", f"exposure={exposure}")
    load_scene(paths["tour"])
    for source in (paths["tour"], save_blend(tmp_path)):
        for options in ((), ("--play", "stop"), ("--set", "stop=2")):
            scene = load_scene(source, *assignment, *options)
            assert get_state(scene.frame_end)[3:] == [2, exposure]
    scene.keyframe_insert("luxar.global_gamma", frame=1)
    scene.objects["points"].driver_add("luxar.opacity").driver.expression = "0.1"
    options = ("--set", "global_gamma=2", "--set", "points.opacity=0.5")
    scene = load_scene(save_blend(tmp_path), *options)
    scene.frame_set(5)
    assert (scene.luxar.global_gamma, scene.objects["points"].luxar.opacity) == (2, 0.5)


@pytest.mark.gpu
def test_set_option_retimes_the_rotation(paths, tmp_path):
    load_scene(paths["rotation"])
    for source in (paths["rotation"], save_blend(tmp_path)):
        assert load_scene(source, "--set", "auto_rotate_speed=5").frame_end == 288
        assert get_state(289) == pytest.approx(get_state(1), abs=1e-3)
        assert get_state(49) != pytest.approx(get_state(1), abs=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "options, status, message",
    [
        ("--set axes=x,y,stop --play stop", 1, "displayed axis"),
        ("--play x", 1, "displayed axis"),
        ("--set axes=x,y,stop --set stop=1", 1, "displayed axis"),
        ("--set stop=1 --play stop", 1, "overrides"),
        ("--set exposure=1 --set auto_exposure=true", 1, "override"),
        ("--set bloom_strength=1", 0, "bloom_enabled=true"),
        ("--set auto_rotate=true --turntable 1", 0, "--turntable"),
        ("--resume", 2, "needs -o"),
    ],
)
def test_ineffective_options_are_reported(paths, tmp_path, capsys, options, status, message):
    arguments = ["render", str(paths["tour"]), "--save-blend", str(tmp_path / "a.blend")]
    assert cli.run([*arguments, *options.split()]) == status
    assert message in capsys.readouterr().err
