"""The displayed colours do not depend on the file's working colour space."""

import bpy
import numpy as np
import pytest
from support import movies, stores
from support.blender import reset_blend_file
from support.movies import render_still, set_engine

from luxar_blender.blender.converting import convert_object

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

GREEN = (0.1, 0.5, 0.15)
SPACES = ["ACEScg", "Linear Rec.2020"]


def set_working_space(name):
    bpy.ops.wm.set_working_color_space(working_space=name, convert_colors=True)


@pytest.fixture(autouse=True)
def _restore_working_space():
    yield
    set_working_space("Linear Rec.709")


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("engine", ["LUXAR", "CYCLES"])
def test_data_background_objects_and_annotations_keep_their_colours(scene, tmp_path, engine, space):
    movies.add_cube((-1, 0, 0), color=(0.6, 0.2, 0.1))
    movies.import_with_top_camera(
        scene, movies.write_dots(tmp_path / "a.luxar.zarr", [(1, 0, 0)], 0.6, GREEN)
    )
    set_engine(scene, engine)
    settings = scene.luxar
    settings.background_color, settings.annotation_color = (0.02, 0.05, 0.2), (0.7, 0.3, 0.05)
    settings.scale_bar_enabled, settings.annotation_size = True, 20
    expected = render_still(scene, tmp_path)
    set_working_space(space)
    assert np.abs(render_still(scene, tmp_path) - expected).max() <= 2


def test_hdr_passes_are_saved_in_working_space(scene, tmp_path):
    movies.import_with_top_camera(
        scene, movies.write_dots(tmp_path / "a.luxar.zarr", [(0, 0, 0)], 0.6, GREEN)
    )
    set_working_space("ACEScg")
    scene.render.image_settings.media_type = "MULTI_LAYER_IMAGE"
    scene.render.filepath = str(tmp_path / "a.exr")
    bpy.ops.render.render(write_still=True)
    channels = movies.read_channels(tmp_path / "a.exr")
    for name in ("HDR", "dots"):
        for channel in "RGB":
            actual, expected = (
                channels[f"ViewLayer.{pass_name}.{channel}"][36, 48]
                for pass_name in (name, "Combined")
            )
            assert actual == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("kind", ["physical", "converted", "colormap"])
def test_blender_geometry_colors_are_converted_to_working_space(scene, tmp_path, kind):
    attributes = {"colors": np.float32([GREEN] * 3)}
    if kind == "physical":
        attributes["material"] = "physical"
    elif kind == "colormap":
        attributes = {"scalars": np.float32([0, 0.5, 1]), "colormap": "viridis"}
    with stores.compile_store(
        path := tmp_path / "a.luxar.zarr", config=movies.NEUTRAL_CONFIG
    ) as store:
        corners = np.float32([(-2, -1, 0), (2, -1, 0), (0, 2, 0)])
        store.add_mesh("mesh", corners, np.uint32([[0, 1, 2]]), **attributes)
    colors = []
    for space in ("Linear Rec.709", "ACEScg"):
        scene = reset_blend_file()
        set_working_space(space)
        movies.import_with_top_camera(scene, path)
        if kind != "physical":
            convert_object(scene, scene.objects["mesh"])
        set_engine(scene, "CYCLES", samples=4)
        scene.world = bpy.data.worlds.new("White")
        scene.world.node_tree.nodes["Background"].inputs[0].default_value = (1, 1, 1, 1)
        colors.append(render_still(scene, tmp_path)[30:42, 42:54].mean(axis=(0, 1)))
    assert np.ptp(colors[0]) > 30
    assert np.abs(colors[1] - colors[0]).max() <= 3
