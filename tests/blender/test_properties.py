"""The properties of nodes and scenes, and how they reach the renderer."""

import bpy
import numpy as np
import pytest
from support.blender import get_depsgraph, get_draw_items, import_store
from support.stores import add_random_node, compile_store

from luxar_blender.blender.tools.assign import assign_setting
from luxar_blender.core import colormaps
from luxar_blender.core.viewer_config import SETTINGS, ViewerConfig
from luxar_blender.errors import LuxarError


@pytest.fixture
def objects(scene, four_kinds):
    import_store(four_kinds)
    return scene.objects


def get_style(index):
    """Return the style of the points (0), lines (1), splats (2) or mesh (3)."""
    return get_draw_items()[index].style


@pytest.mark.parametrize(
    ("name", "limits", "default"),
    [("intensity", (0, 100), 1), ("offset", (-10, 10), 0), ("gamma", (0.1, 10), 1)],
)
def test_node_ranges(objects, name, limits, default):
    definition = objects["points"].luxar.bl_rna.properties[name]
    assert (definition.hard_min, definition.hard_max) == pytest.approx(limits)
    assert definition.default == default


def test_a_new_scene_has_the_viewers_defaults(scene):
    assert vars(scene.luxar.get_viewer_config()) == pytest.approx(vars(ViewerConfig()))


def test_every_property_has_a_tooltip(objects, scene):
    for group in (objects["points"].luxar, scene.luxar):
        visible = [
            prop for prop in group.bl_rna.properties if prop.is_runtime and not prop.is_hidden
        ]
        assert [
            prop.identifier
            for prop in visible
            if not prop.description and prop.type != "COLLECTION"
        ] == []


def test_cinematic_mode_sets_defaults_for_unset_properties(scene):
    scene.luxar.vignette_enabled = False
    scene.luxar.cinematic_mode = True
    expected = ViewerConfig.from_attributes({"cinematic_mode": True, "vignette_enabled": False})
    assert vars(get_depsgraph().scene.luxar.get_viewer_config()) == pytest.approx(vars(expected))
    scene.luxar.cinematic_mode = False
    assert not scene.luxar.bloom_enabled


def test_group_properties_apply_to_descendants(objects):
    group = objects["group"].luxar
    group.intensity, group.offset, group.gamma, group.opacity = 2, 0.25, 1.5, 0.5
    group.blending_mode, group.layer_order = "normal", 3
    points, mesh = get_style(0), get_style(3)
    actual = points.intensity, points.offset, points.gamma, points.opacity
    assert actual == pytest.approx((1.6, 0.25, 1.5, 0.5))
    assert (points.blending_mode, points.layer_order) == ("normal", 3)
    assert (mesh.intensity, mesh.blending_mode, mesh.layer_order) == (1, "opaque", None)


def test_attributes_are_inherited_through_blender_parents(objects, scene):
    objects["group"].luxar.opacity = 0.5
    intermediate = bpy.data.objects.new("not ours", None)
    scene.collection.objects.link(intermediate)
    intermediate.parent, objects["mesh"].parent = objects["group"], intermediate
    objects["points"].parent = objects["four"]
    assert (get_style(0).opacity, get_style(3).opacity) == (1, 0.5)


def test_window_properties_get_and_set_colormap_range(objects):
    splats = objects["gsplats"].luxar
    low, high = get_style(2).window
    assert (splats.window_min, splats.window_max) == pytest.approx((low, high))
    splats.window_min = 0.5
    assert get_style(2).window == pytest.approx((0.5, high))
    # Narrower than the ranges of `intensity` and `offset` can express.
    splats.window_max = 0.501
    assert get_style(2).window == pytest.approx((0.5, 0.501))
    splats.intensity = 1
    assert get_style(2).window == pytest.approx((low, high))


def test_group_intensity_scales_explicit_window(objects):
    splats = objects["gsplats"].luxar
    splats.window_min, splats.window_max = 0, 0.8
    objects["group"].luxar.intensity = 2
    assert get_style(2).window == pytest.approx((0, 0.4), abs=1e-6)


def test_every_colormap_can_be_chosen(objects):
    for name in colormaps.COLORMAP_NAMES:
        objects["gsplats"].luxar.colormap = name
        assert get_style(2).colormap is colormaps.get_colormap_table(name)
    objects["gsplats"].luxar.colormap = "none"
    assert get_style(2).colormap is None


KEYFRAME_VALUES = {
    "intensity": (1, 3),
    "offset": (0, 0.5),
    "gamma": (1, 2),
    "opacity": (1, 0.5),
    "absorption": (1, 4),
    "layer_order": (0, 4),
    "blending_mode": ("additive", "max"),
    "colormap": ("fire", "turbo"),
    "window_min": (0, 0.25),
    "window_max": (1, 2),
}


@pytest.mark.parametrize("name", KEYFRAME_VALUES)
def test_every_node_property_can_be_keyframed(objects, scene, name):
    settings = objects["gsplats"].luxar

    def snapshot_style():
        fields = vars(get_style(2))
        return {**fields, "colormap": id(fields["colormap"])}

    expected_styles = []
    for value in KEYFRAME_VALUES[name]:
        setattr(settings, name, value)
        expected_styles.append(snapshot_style())
    for frame, value in zip((1, 9), KEYFRAME_VALUES[name], strict=True):
        setattr(settings, name, value)
        settings.keyframe_insert(name, frame=frame)
    assert expected_styles[0] != expected_styles[1]
    for frame, expected in zip((1, 9), expected_styles, strict=True):
        scene.frame_set(frame)
        assert snapshot_style() == expected


def test_every_scene_property_can_be_keyframed(scene):
    assert all(scene.luxar.bl_rna.properties[key].is_animatable for key in SETTINGS)
    for frame, enabled in ((1, False), (3, True)):
        scene.luxar.exposure, scene.luxar.bloom_enabled = frame, enabled
        scene.luxar.keyframe_insert("exposure", frame=frame)
        scene.luxar.keyframe_insert("bloom_enabled", frame=frame)
    scene.frame_set(2)
    config = get_depsgraph().scene.luxar.get_viewer_config()
    assert (config.exposure, config.bloom_enabled) == (2, False)


def test_driver_affects_item_style(objects, scene):
    objects["group"].luxar.driver_add("intensity").driver.expression = "frame / 2"
    scene.frame_set(10)
    assert get_style(0).intensity == pytest.approx(4)


def test_solo_and_visibility(objects):
    def get_geometry_types():
        return [type(item.geometry).__name__ for item in get_draw_items()]

    objects["group"].luxar.solo = True
    objects["lines"].luxar.visible = False
    assert get_geometry_types() == ["Points", "Splats"]
    objects["group"].luxar.visible = False
    assert get_geometry_types() == ["Mesh"]


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("exposure", "-1.5", -1.5),
        ("global_gamma", "0.1", 0.1),
        ("tone_mapping", "reinhard", "Reinhard"),
        ("bloom_enabled", "Yes", True),
        ("bloom_levels", "3.0", 3),
        ("background_color", "FF8000", "#ff8000"),
    ],
)
def test_scene_properties_from_text(scene, key, text, value):
    assign_setting(scene, key, text)
    assert getattr(scene.luxar.get_viewer_config(), key) == pytest.approx(value)


@pytest.mark.parametrize(
    ("key", "text", "cause"),
    [
        ("exposure", "11", "from -10 to 10"),
        ("exposure", "nan", "number"),
        ("exposure", "1,5", "number"),
        ("exposur", "1", "did you mean 'exposure'"),
        ("bloom_levels", "2.5", "whole"),
        ("tone_mapping", "Filmic", "one of None, Linear"),
        ("background_color", "red", "#ff8000"),
        ("point.gamma", "2", "did you mean 'points'"),
        ("points.filepath", "/", "no property"),
        ("authored", "{}", "no setting"),
    ],
)
def test_invalid_assignment_is_rejected(objects, scene, key, text, cause):
    with pytest.raises(LuxarError, match=cause):
        assign_setting(scene, key, text)


def test_duplicate_node_names_are_disambiguated_by_path(scene, tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr") as store:
        for group in "ab":
            add_random_node(store.add_group(group), "points", "v1.2")
    import_store(tmp_path / "a.luxar.zarr")
    with pytest.raises(LuxarError, match=r"a/v1\.2.*b/v1\.2"):
        assign_setting(scene, "v1.2.gamma", "2")
    assign_setting(scene, "b/v1.2.gamma", "2")
    np.testing.assert_equal([item.style.gamma for item in get_draw_items()], [1, 2])
