"""The styling properties: inheritance, keyframes, ramps and tails."""

from dataclasses import replace

import bpy
import numpy as np
import pytest
from support import stores
from support.blender import InteractiveSceneSync, get_draw_items
from support.tables import SWC, write_text

from luxar_blender.api import Scene
from luxar_blender.blender.converting.volumes.gaussians import iter_gaussian_tasks
from luxar_blender.errors import LuxarError
from luxar_blender.store.model.dimensions import Dimension, Slice
from luxar_blender.store.model.tails import iter_earlier_slices

pytestmark = pytest.mark.usefixtures("scene")


@pytest.fixture
def neuron(tmp_path):
    return Scene().add(write_text(tmp_path / "a.swc", SWC))


@pytest.fixture(scope="module")
def moving_point(tmp_path_factory):
    """A point at x = time, and one that is there at every time."""
    path = tmp_path_factory.mktemp("stores") / "moving.luxar.zarr"
    with stores.compile_store(path, [*"xyz", stores.make_dimension("time", 6)]) as store:
        store.add_points("moving", np.outer(np.arange(6), (1, 0, 0, 1)).astype("f4"), radii=0.1)
        store.add_points("fixed", np.full((1, 4), 0, "f4"), radii=0.1, extend_to_all=["time"])
    return path


def list_styles():
    return [item.style for item in get_draw_items()]


def test_luxar_nodes_inherit_styling(four_kinds):
    scene = Scene()
    scene.add(four_kinds)
    group, points = scene["group"], scene["points"]
    group.color, group.size_scale, group.value_min = "#ff0000", 2, 0.25
    points.color, points.size_scale, points.value_max = "#0000ff", 3, 0.5
    assert [(s.color, s.size_scale, s.value_range, s.colormap) for s in list_styles()] == [
        ((0, 0, 1), 6, (0.25, 0.5), None),
        *[((1, 0, 0), 2, (0.25, np.inf), None)] * 2,
        (None, 1, (-np.inf, np.inf), None),
    ]
    points.color, scene["gsplats"].colormap = None, "fire"
    assert points.color == "#ff0000"
    assert [style.color for style in list_styles()[:3]] == [(1, 0, 0), (1, 0, 0), None]


def test_styling_is_keyframed_and_kept_by_reload(neuron):
    settings, scene = neuron.blender.luxar, bpy.context.scene
    assert (neuron.value_min, neuron.value_max) == (0, 2)
    for frame, value in ((1, 0.0), (3, 1.0)):
        settings.color, settings.size_scale, settings.value_max = (value, 0, 0), 1 + value, value
        for key in ("color", "size_scale", "value_max"):
            settings.keyframe_insert(key, frame=frame)
    neuron.reload()
    scene.frame_set(2)
    style = list_styles()[0]
    assert (*style.color, style.size_scale, style.value_range[1]) == pytest.approx(
        (0.5, 0, 0, 1.5, 0.5)
    )


def test_ramp_is_inherited_edited_keyframed_and_saved(neuron, tmp_path):
    neuron.colormap = "#000000, #ff0000, #ffffff"
    stop = neuron.blender.luxar.ramp_texture.color_ramp.elements[2]
    with InteractiveSceneSync() as viewport:
        before = viewport.wait_for_items()[0]
        assert before.style.colormap[[0, 127, 255]].tolist() == [[0, 0, 0], [254, 0, 0], [255] * 3]
        stop.keyframe_insert("color", frame=5)
        stop.color = (0, 1, 0, 1)
        stop.keyframe_insert("color", frame=1)
        after = viewport.wait_for_items()[0]
        assert after.geometry is before.geometry
        assert after.style.colormap[255].tolist() == [0, 255, 0]
        bpy.context.scene.frame_set(3)
        assert viewport.wait_for_items()[0].style.colormap[255] == pytest.approx(
            [128, 255, 128], abs=1
        )
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
    bpy.context.scene.frame_set(5)
    assert list_styles()[0].colormap[255].tolist() == [255] * 3


def test_invalid_ramp_is_rejected(neuron):
    with pytest.raises(LuxarError, match="not 'red'"):
        neuron.colormap = "#000000,red"
    with pytest.raises(LuxarError, match="33 colours"):
        neuron.colormap = ",".join(["#000000"] * 33)


def test_tail_shows_earlier_steps_fading_and_reuses_their_geometry(moving_point):
    scene = Scene()
    root = scene.add(moving_point)
    scene.dimensions["time"] = 4
    with InteractiveSceneSync() as viewport:
        assert len(viewport.wait_for_items()) == 2
        root.tail_length = 4
        items = viewport.wait_for_items()
        shown = [(item.geometry.positions[0, 0], item.style.opacity) for item in items]
        expected = [(1, 0.25), (2, 0.5), (3, 0.75), (4, 1), (0, 1)]
        assert np.array(shown) == pytest.approx(np.array(expected), abs=1e-3)
        scene.dimensions["time"] = 5
        assert [i.geometry for i in viewport.wait_for_items()[:3]] == [
            i.geometry for i in items[1:4]
        ]
    scene.dimensions["time"] = 1
    assert [style.opacity for style in list_styles()] == [0.75, 1, 1]


def test_convert_applies_styling_and_keeps_the_tail(moving_point, neuron):
    scene = Scene()
    somata = scene["somata"]
    somata.color, somata.size_scale, somata.value_column, somata.value_min = "#ff0000", 3, "x", 1
    (cloud,) = somata.convert()
    assert [entry.value for entry in cloud.data.attributes["radius"].data] == pytest.approx([1.5])
    scene.add(moving_point, scale="fit").tail_length = 2
    scene.dimensions["time"] = 3
    clouds = scene["moving"].convert()
    assert [obj.data.attributes["row"].data[0].value for obj in clouds] == [2, 3]


@pytest.mark.parametrize("name", ["somata", "neurites"])
def test_voxelised_elements_are_scaled_and_filtered(neuron, name):
    def sum_masses(item, **changes):
        tasks = iter_gaussian_tasks(item.with_style(replace(item.style, **changes)))
        return sum(task().masses[:, 3].sum() for task in tasks)

    item = get_draw_items()[name == "somata"]
    assert sum_masses(item, size_scale=2) == pytest.approx(
        sum_masses(item) * (4 if name == "somata" else 2), rel=1e-3
    )
    assert sum_masses(item, value_range=(5, 6)) == 0 < sum_masses(item)


def test_tail_prefers_time_and_wraps_a_cyclic_dimension():
    hidden = {"display": False, "discrete": True, "range": (0, 3)}
    dimensions = [
        Dimension(name="x"),
        Dimension(name="depth", **hidden),
        Dimension(name="phase", unit="s", cyclic=True, **hidden),
    ]
    earlier = iter_earlier_slices(dimensions, Slice((0,), (0, 2, 1)), 10)
    assert [data_slice.position[1:] for data_slice, _ in earlier] == [(2, 0), (2, 3), (2, 2)]
