"""Hidden dimensions: their controls, the choice of axes, and the timeline."""

import bpy
import numpy as np
import pytest
from support.blender import (
    get_draw_items,
    import_store,
    read_png,
    render_with_operator,
    reset_blend_file,
)
from support.stores import compile_store, edit_metadata, make_dimension, points, write_time_lapse

from luxar_blender.blender.common.keyframes import get_frame_rate
from luxar_blender.blender.dimensions import timeline
from luxar_blender.blender.importing import axes
from luxar_blender.blender.tools.assign import assign_setting
from luxar_blender.errors import LuxarError


def write_counter_store(path, time=None, start=None, config=None, **animation):
    """Write a store that has k + 1 points at time step k."""
    import luxar

    time = time or make_dimension("time", 5)
    values = np.arange(time.range[0], time.range[1] + 1e-6, time.step)
    times = np.repeat(values, np.arange(len(values)) + 1)
    data = points(len(times), 4)
    data["positions"][:, 3] = times
    config = dict(config or {})
    if start is not None:
        config["dimensions"] = luxar.DimensionsConfig(current_step=[0, 0, 0, start])
    if animation:
        static_axes = [luxar.AnimationConfig()] * 3
        config["animation"] = [*static_axes, luxar.AnimationConfig(playing=True, **animation)]
    with compile_store(path / "counter.luxar.zarr", [*"xyz", time], config=config or None) as scene:
        scene.add_points("points", **data)
    return path / "counter.luxar.zarr"


def get_displayed_step():
    return get_draw_items()[0].geometry.count - 1


def get_steps_at_frames(scene, frames=None):
    steps = []
    for frame in frames or range(scene.frame_start, scene.frame_end + 1):
        scene.frame_set(frame)
        steps.append(get_displayed_step())
    return steps


@pytest.fixture(scope="module")
def counter_store(tmp_path_factory):
    return write_counter_store(tmp_path_factory.mktemp("counter"), start=2)


def test_slider_uses_dimension_units_and_survives_saving(scene, tmp_path):
    seconds = make_dimension("time", 5, range=(10, 20), step=2.5, unit="s")
    import_store(write_counter_store(tmp_path, seconds))
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
    entry = bpy.context.scene.luxar.dimensions["time"]
    slider = entry.bl_rna.properties[entry.get_ui_property_name()]
    assert (slider.soft_min, slider.soft_max, entry.get_dimension().unit) == (10, 20, "s")
    setattr(entry, entry.get_ui_property_name(), 15.9)
    assert (entry.value, get_displayed_step()) == (15, 2)


def test_categorical_dimension_uses_enum_of_names(scene, tmp_path):
    channel = make_dimension("channel", 3, categories=["DAPI", "GFP", "a, b"])
    import_store(write_counter_store(tmp_path, channel))
    entry = scene.luxar.dimensions["channel"]
    assert (entry.get_ui_property_name(), entry.category) == ("category", "DAPI")
    entry.category = "a, b"
    assert (entry.value, get_displayed_step()) == (2, 2)


@pytest.mark.parametrize(("cyclic", "expected"), [(False, [4, 4, 3]), (True, [4, 0, 4])])
def test_stepping_stops_at_the_end_unless_cyclic(scene, tmp_path, cyclic, expected):
    import_store(write_counter_store(tmp_path, make_dimension("time", 5, cyclic=cyclic), start=3))
    steps = []
    for count in (1, 1, -1):
        bpy.ops.luxar.step_dimension(dimension="time", count=count)
        steps.append(get_displayed_step())
    assert steps == expected


def test_binding_plays_each_step_once_and_keeps_current_step(scene, counter_store):
    import_store(counter_store)
    assert scene.frame_end == 250 and not timeline.is_bound(scene.luxar.dimensions["time"])
    bpy.ops.luxar.bind_dimension(dimension="time")
    assert (scene.frame_current, get_displayed_step()) == (3, 2)
    assert get_steps_at_frames(scene) == [0, 1, 2, 3, 4]
    timeline.bind_dimension(scene, "time", frames=15)
    assert get_steps_at_frames(scene) == np.repeat(range(5), 3).tolist()
    bpy.ops.luxar.release_dimension(dimension="time")
    assert get_steps_at_frames(scene, [1, 7]) == [4, 4]
    with pytest.raises(LuxarError, match="no hidden dimension 'tiem'"):
        timeline.bind_dimension(scene, "tiem")


@pytest.mark.parametrize(
    ("animation", "first_cycle", "after_end"),
    [
        ({"loop": "loop"}, [2, 3, 4, 0, 1], [2, 3]),
        ({"loop": "once"}, [2, 3, 4], [4, 4]),
        ({"loop": "bounce"}, [2, 3, 4, 3, 2, 1, 0, 1], [2, 3]),
        ({"direction": "backward"}, [2, 1, 0, 4, 3], [2, 1]),
        ({"step_size": 2}, [2, 4, 0], [2, 4]),
        ({"step_size": 3}, [2, 4, 0], [2, 4]),
    ],
)
def test_import_keyframes_store_animation(scene, tmp_path, animation, first_cycle, after_end):
    import_store(write_counter_store(tmp_path, start=2, target_fps=12.5, **animation))
    assert get_displayed_step() == 2
    assert get_frame_rate(scene) == pytest.approx(12.5)
    assert get_steps_at_frames(scene) == first_cycle
    assert get_steps_at_frames(scene, [scene.frame_end + 1, scene.frame_end + 2]) == after_end


@pytest.mark.parametrize(("period", "frame_rate"), [(0.25, 4), (30, 1 / 30), (0, 12), ("1", 12)])
def test_period_takes_precedence_over_target_fps(scene, tmp_path, period, frame_rate):
    with edit_metadata(path := write_counter_store(tmp_path, target_fps=12)) as root:
        root["attributes"]["viewer_config"]["animation"][3]["period_s"] = period
    import_store(path)
    assert get_frame_rate(scene) == pytest.approx(frame_rate)
    assert get_steps_at_frames(scene) == [0, 1, 2, 3, 4]


def test_auto_rotate_raises_frame_rate_at_same_playback_speed(scene, tmp_path):
    import_store(write_counter_store(tmp_path, config={"auto_rotate": True}, target_fps=10))
    assert get_frame_rate(scene) == 30
    assert get_steps_at_frames(scene) == np.repeat(range(5), 3).tolist()


def test_an_animated_file_keeps_its_frame_rate_and_range(scene, tmp_path, four_kinds):
    import_store(four_kinds).keyframe_insert("location")
    import_store(write_counter_store(tmp_path, target_fps=12))
    assert (get_frame_rate(scene), scene.frame_end) == (24, 250)
    assert get_steps_at_frames(scene, range(1, 13)) == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 0, 0]


def test_assigning_animated_dimension_makes_it_constant(scene, tmp_path):
    import_store(write_counter_store(tmp_path, target_fps=10))
    assign_setting(scene, "time", "3")
    assert get_steps_at_frames(scene, [1, 2]) == [3, 3]


@pytest.mark.gpu
def test_still_render_equals_same_frame_of_animation(scene, tmp_path):
    store = write_counter_store(tmp_path, config={"detector_noise_enabled": True}, target_fps=10)
    import_store(store)
    scene.render.filepath = str(tmp_path / "#")
    bpy.ops.render.render(animation=True)
    frames = [read_png(tmp_path / f"{frame}.png") for frame in range(1, 6)]
    assert len({frame.tobytes() for frame in frames}) == 5
    reset_blend_file()
    import_store(store)
    bpy.context.scene.frame_set(4)
    assert np.array_equal(render_with_operator(tmp_path), frames[3])


def test_any_dimensions_can_be_the_axes(scene, counter_store):
    import_store(counter_store)
    bpy.ops.luxar.set_axis(axis=2, dimension="is:time")
    assert scene.luxar.axes == "x,y,time" and "z" in scene.luxar.dimensions
    assert np.ptp(np.array(bpy.data.objects["points"].bound_box)[:, 2]) == pytest.approx(4)
    bpy.ops.luxar.reload()
    assert np.ptp(np.array(bpy.data.objects["points"].bound_box)[:, 2]) == pytest.approx(4)
    axes.set_displayed_axes(scene, [])
    before = get_draw_items()[0].geometry.positions
    assign_setting(scene, "axes", "y, x, z")
    assert np.array_equal(get_draw_items()[0].geometry.positions, before[:, [1, 0, 2]])


@pytest.mark.parametrize("text", ["x,y,tiem", "x,x", "x,y,z,time"])
def test_invalid_axes_are_rejected(scene, counter_store, text):
    import_store(counter_store)
    with pytest.raises(LuxarError):
        assign_setting(scene, "axes", text)
    assert scene.luxar.axes == ""


def test_choosing_an_axis_swaps_or_drops():
    assert axes.replace_axis(["x", "y", "z"], 0, "z") == ["z", "y", "x"]
    assert axes.replace_axis(["x", "y", "z"], 2, "") == ["x", "y"]
    assert axes.replace_axis(["x", "y"], 2, "t") == ["x", "y", "t"]


def test_shared_dimension_range_is_union_of_store_ranges(scene, counter_store, tmp_path):
    import_store(write_time_lapse(tmp_path / "long.luxar.zarr", steps=9, count=3))
    import_store(counter_store)
    assert scene.luxar.dimensions["time"].get_dimension().range == (0, 8)
