"""The numbers and entries of annotations: units, several stores and converted geometry."""

import bpy
import pytest
from support.blender import render_with_operator
from support.figures import SIZE, make_viewer_config
from support.movies import set_engine
from support.stores import add_random_node, compile_store, make_dimension
from support.units import make_time_axis, write_series

import luxar_blender
from luxar_blender.blender.annotations import readout
from luxar_blender.blender.annotations.marks import Caption, ColorBar, LegendEntry, ScaleBar
from luxar_blender.blender.common.evaluation import evaluate_depsgraph
from luxar_blender.blender.converting import convert_object
from luxar_blender.blender.rendering.final import FinalRenderer
from luxar_blender.errors import LuxarError
from luxar_blender.store.model.dimensions import Dimension

pytestmark = [pytest.mark.usefixtures("scene"), pytest.mark.gpu]


def get_annotations(scene):
    return (
        FinalRenderer()
        .sync_frame(evaluate_depsgraph(scene.blender))
        .request.finish.annotations.annotations
    )


def get_marks(scene, mark_type):
    return [mark for _, mark in get_annotations(scene).marks if isinstance(mark, mark_type)]


def get_captions(scene):
    return [caption.text for caption in get_marks(scene, Caption)]


def open_annotated(path, size=SIZE):
    scene = luxar_blender.open(path, size)
    scene.set(scale_bar_enabled=True, time_stamp_enabled=True)
    return scene


@pytest.mark.parametrize(
    ("unit", "scale", "value"),
    [("Hours", 1, 1.5), ("minutes", 1, 90), ("days", 1, 1 / 16), ("us", 1, 5.4e9), ("s", 30, 180)],
)
def test_clock_converts_units(unit, scale, value):
    axis = Dimension(name="time", unit=unit, scale=scale)
    assert readout.format_lines("{time:clock}", {"time": (axis, value)}) == ["1:30:00"]


@pytest.mark.parametrize("unit", ["", "frames", "m"])
def test_clock_needs_time_unit_or_factor(unit):
    positions = {"time": (Dimension(name="time", unit=unit), 2.0)}
    with pytest.raises(LuxarError, match="needs a unit of time"):
        readout.format_lines("{time:clock}", positions)
    assert readout.format_lines("{time*30:clock}", positions) == ["0:01:00"]


def test_time_stamp_applies_scale_and_first_unit(tmp_path):
    scene = open_annotated(write_series(tmp_path, "z", hidden=make_time_axis("min", scale=0.5)))
    scene.add(write_series(tmp_path, "a", hidden=make_time_axis("s", 120)), "auto")
    scene.dimensions["time"] = 1
    assert get_captions(scene) == ["time 0.5 min"]
    scene.dimensions["time"] = 8
    assert get_captions(scene) == ["time 4.0 min"]


def test_time_stamp_names_shared_category(tmp_path):
    axes = [make_dimension("channel", 3, categories=[*names]) for names in ("ABC", "DCA")]
    scene = open_annotated(write_series(tmp_path, "a", hidden=axes[0]))
    with pytest.warns(match="lacks"):
        scene.add(write_series(tmp_path, "b", hidden=axes[1]), "auto")
    for name in "ABCD":
        scene.dimensions["channel"] = name
        assert get_captions(scene) == [name]


def test_scale_bar_applies_scale_and_converts_chosen_unit(tmp_path):
    unscaled = open_annotated(write_series(tmp_path, "a"))
    unscaled.set(scale_bar_length=2)
    (expected,) = get_marks(unscaled, ScaleBar)
    scene = open_annotated(write_series(tmp_path, "b", scale=(0.5, 3, 3)))
    scene.set(scale_bar_length=1)
    assert get_marks(scene, ScaleBar) == [(pytest.approx(expected.width_fraction), "1 µm")]
    scene.set(scale_bar_length=1000, scale_bar_unit="nm")
    assert get_marks(scene, ScaleBar) == [(pytest.approx(expected.width_fraction), "1 µm")]
    scene.set(scale_bar_length=1, scale_bar_unit="", scale_bar_factor=0.5)
    assert get_marks(scene, ScaleBar) == [(pytest.approx(expected.width_fraction), "1 µm")]


def test_scale_bar_is_same_for_aligned_store_in_other_unit(tmp_path):
    camera = {"position": (1, 0, 10), "target": (1, 0, 3)}
    scene = open_annotated(write_series(tmp_path, "a", config=make_viewer_config(camera)))
    scene.set(scale_bar_length=2)
    (expected,) = get_marks(scene, ScaleBar)
    scene.add(write_series(tmp_path, "b", "nm", 1000), "auto")
    scene["a"].visible = False
    assert get_marks(scene, ScaleBar) == [(pytest.approx(expected.width_fraction, 1e-4), "2 µm")]


def test_legend_omits_duplicates_and_transparent_layers(tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr") as store:
        add_random_node(store, "points")
        add_random_node(store.add_group("group"), "gsplats", colors=None, colormap="viridis")
    scene = luxar_blender.open(tmp_path / "a.luxar.zarr", SIZE)
    scene.set(legend_enabled=True, color_bar_enabled=True)
    scene["points"].blender.name = "Nuclei"
    for node in [scene["points"], scene["gsplats"]]:
        scene.blender.collection.objects.link(node.blender.copy())
    assert [entry.name for entry in get_marks(scene, LegendEntry)] == ["Nuclei", "gsplats"]
    assert [bar.title for bar in get_marks(scene, ColorBar)] == ["gsplats"]
    scene["group"].opacity = 0
    assert [mark.name for mark in get_marks(scene, LegendEntry | ColorBar)] == ["Nuclei"]


def test_converted_geometry_keeps_time_stamp_and_scale_bar(tmp_path):
    scene = open_annotated(write_series(tmp_path, "a"))
    scene.set(time=2, scale_bar_length=1)
    (bar,) = get_marks(scene, ScaleBar)
    source = scene["a"]
    (cloud,) = source.convert()
    scene.dimensions["time"] = 0
    assert get_captions(scene) == ["time 2 min"]
    source.visible = True
    assert get_captions(scene) == ["time 0 min"]
    bpy.data.objects.remove(source.blender)
    assert get_captions(scene) == ["time 2 min"]
    assert get_marks(scene, ScaleBar) == [(pytest.approx(bar.width_fraction, 1e-4), "1 µm")]
    cloud.scale *= 2
    (scaled,) = get_marks(scene, ScaleBar)
    assert scaled.width_fraction == pytest.approx(2 * bar.width_fraction, 1e-4)
    # The effect of Apply Scale.
    for point in cloud.data.attributes["position"].data:
        point.vector *= 2
    cloud.scale /= 2
    assert get_marks(scene, ScaleBar) == [(pytest.approx(scaled.width_fraction, 1e-4), "1 µm")]


def test_static_layer_does_not_advance_stamp_or_overlay(tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr", [*"xyz", make_time_axis("s")]) as store:
        store.add_points("moving", [[0.0, 0, 0, 1], [1, 1, 1, 1]], radii=0.1)
        add_random_node(store, "points", "static", ndim=4, extend_to_all=["time"])
        store.add_text("first", (0.5, 0.5), visible_range={"time": 1})
    scene = open_annotated(tmp_path / "a.luxar.zarr")
    scene.set(time=1, overlays_enabled=True)
    scene["moving"].convert()
    scene.dimensions["time"] = 2
    assert get_captions(scene) == ["time 1 s"]
    assert [overlay.text for _, overlay in get_annotations(scene).overlays] == ["first"]


@pytest.mark.parametrize("engine", ["CYCLES", "BLENDER_EEVEE"])
def test_mixed_render_of_converted_geometry_has_same_annotations(tmp_path, engine):
    scene = open_annotated(write_series(tmp_path, "a"))
    scene.set(time=2, annotation_size=12, annotation_color="#ff0000")
    expected = (scene.render() == (255, 0, 0)).all(axis=2)
    scene["a"].convert()
    scene.dimensions["time"] = 0
    set_engine(scene.blender, engine)
    actual = (render_with_operator(tmp_path) == (255, 0, 0)).all(axis=2)
    assert expected[:60].any() and expected[60:].any() and (actual == expected).all()


def test_converted_copies_and_physical_meshes_have_legend_entries(tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr") as store:
        add_random_node(store, "points")
        add_random_node(store, "gsplats", colors=None, colormap="viridis")
        add_random_node(store, "mesh", material="physical")
    scene = luxar_blender.open(tmp_path / "a.luxar.zarr", SIZE)
    scene.set(legend_enabled=True, color_bar_enabled=True)
    expected = get_marks(scene, LegendEntry | ColorBar)
    assert sorted(mark[0] for mark in expected) == ["gsplats", "gsplats", "mesh", "points"]
    converted = convert_object(scene.blender, scene.root.blender, representation="geometry")
    copies = {obj.name: obj for obj in converted}
    assert {*get_marks(scene, LegendEntry | ColorBar)} == {*expected}
    copies["points Geometry"].name = "Nuclei"
    copies["gsplats Geometry"].hide_render = True
    assert [mark[0] for mark in get_marks(scene, LegendEntry | ColorBar)] == ["mesh", "Nuclei"]
