"""Annotations in final renders: their automatic colour, the render region and the compositor."""

import bpy
import numpy as np
import pytest
from support import movies
from support.movies import render_still, set_engine

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore::DeprecationWarning")]


@pytest.fixture(scope="module")
def dot_store(tmp_path_factory):
    return movies.write_dots(tmp_path_factory.mktemp("stores") / "a.luxar.zarr", [(0, 0, 0)])


@pytest.fixture
def annotated_scene(scene, dot_store):
    scene.render.resolution_x, scene.render.resolution_y = 160, 120
    movies.import_with_top_camera(scene, dot_store)
    scene.luxar.annotation_size, scene.render.dither_intensity = 10, 0
    return scene


def get_annotation_change(scene, directory):
    """Return the per-pixel change in green caused by the scale bar and the legend."""
    scene.luxar.scale_bar_enabled = scene.luxar.legend_enabled = False
    baseline = render_still(scene, directory)
    scene.luxar.scale_bar_enabled = scene.luxar.legend_enabled = True
    return (render_still(scene, directory) - baseline)[..., 1]


def measure_bar(change):
    """Return the row, the first column and the length of the bar."""
    row = (np.abs(change) > 100).sum(axis=1).argmax()
    columns = np.flatnonzero(np.abs(change[row]) > 100)
    return row, columns[0], len(columns)


@pytest.mark.parametrize(
    ("engine", "view_transform"),
    [("LUXAR", "Standard"), ("CYCLES", "Standard"), ("CYCLES", "AgX"), ("BLENDER_EEVEE", "AgX")],
)
def test_each_corner_contrasts_with_its_background(
    annotated_scene, tmp_path, engine, view_transform
):
    movies.add_cube((0, -5, -5), 10, color=(4, 4, 4))
    set_engine(annotated_scene, engine)
    annotated_scene.view_settings.view_transform = view_transform
    change = get_annotation_change(annotated_scene, tmp_path)
    assert change[:60].max() > 200 and change[:60].min() >= 0
    assert change[60:].min() < -200 and change[60:].max() <= 1


def test_luxar_background_color_is_ignored_with_other_engine(annotated_scene, tmp_path):
    annotated_scene.luxar.background_color = (1, 1, 1)
    set_engine(annotated_scene, "CYCLES")
    assert get_annotation_change(annotated_scene, tmp_path).max() == 255


def test_explicit_annotation_color_is_used_unchanged(annotated_scene, tmp_path):
    annotated_scene.luxar.annotation_color = (0, 0.2158605, 0)
    set_engine(annotated_scene, "CYCLES")
    annotated_scene.view_settings.view_transform = "AgX"
    assert get_annotation_change(annotated_scene, tmp_path).max() == 128


@pytest.mark.parametrize("engine", ["LUXAR", "CYCLES"])
def test_cropped_render_has_correct_scale_bar_inside_crop(annotated_scene, tmp_path, engine):
    set_engine(annotated_scene, engine)
    annotated_scene.luxar.scale_bar_length = 0.8
    *_, expected_length = measure_bar(get_annotation_change(annotated_scene, tmp_path))
    render = annotated_scene.render
    render.use_border = render.use_crop_to_border = True
    render.border_min_x, render.border_max_x, render.border_min_y = 0.1, 0.6, 0.3
    change = get_annotation_change(annotated_scene, tmp_path)
    row, column, length = measure_bar(change)
    assert change.shape == (84, 80) and row > 70 and column + length > 65
    assert length == pytest.approx(expected_length, abs=1) and length > 30


def add_compositor(scene, node_type, **inputs):
    tree, result = movies.create_compositor(scene)
    node = tree.nodes.new(node_type)
    for name, value in inputs.items():
        node.inputs[name].default_value = value
    tree.links.new(movies.add_render_layers(tree, scene).outputs[0], node.inputs[0])
    tree.links.new(node.outputs[0], result)


def test_annotations_are_composited_after_user_nodes(annotated_scene, tmp_path):
    set_engine(annotated_scene, "CYCLES")
    expected = get_annotation_change(annotated_scene, tmp_path)
    add_compositor(annotated_scene, "CompositorNodeFlip", **{"Flip X": True})
    np.testing.assert_array_equal(get_annotation_change(annotated_scene, tmp_path), expected)


def test_scale_bar_follows_compositor_scaling(annotated_scene, tmp_path):
    set_engine(annotated_scene, "CYCLES")
    annotated_scene.luxar.scale_bar_length = 1.6
    *_, length = measure_bar(get_annotation_change(annotated_scene, tmp_path))
    add_compositor(annotated_scene, "CompositorNodeScale", X=0.5, Y=1)
    assert measure_bar(get_annotation_change(annotated_scene, tmp_path))[2] == pytest.approx(
        length / 2, abs=1.5
    )
    assert not bpy.data.node_groups["Mine"].nodes.get("Group")
