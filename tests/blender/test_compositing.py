"""The user's compositor nodes, the data's passes and the world in a mixed render."""

import bpy
import numpy as np
import pytest
from support import movies
from support.movies import BEHIND_PIXEL, FRONT_PIXEL, SIDE_PIXEL, read_channels, render_still

from luxar_blender.blender.rendering.passes import MAX_OBJECT_PASSES
from luxar_blender.core import srgb

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore::DeprecationWarning")]


@pytest.fixture(scope="module")
def dots_store(tmp_path_factory):
    return movies.write_three_dots(tmp_path_factory.mktemp("stores"))


@pytest.fixture
def shot(scene, dots_store):
    movies.set_engine(scene, "CYCLES")
    scene.view_settings.view_transform, scene.render.dither_intensity = "Standard", 0
    movies.add_cube(size=1.2, color=(0, 0, 0.5))
    movies.import_with_top_camera(scene, dots_store)
    scene.objects["dots"].children[0].name = "nuclei"
    return scene


def add_file_output(tree, directory, sockets):
    """Save `sockets`, by name, to the multilayer file `directory`/nodes.exr."""
    node = tree.nodes.new("CompositorNodeOutputFile")
    node.directory, node.file_name = str(directory), "nodes"
    for name, socket in sockets.items():
        node.file_output_items.new("RGBA" if socket.type == "RGBA" else "FLOAT", name)
        tree.links.new(socket, node.inputs[name])


def test_flip_and_blur_move_data_and_objects_together(shot, tmp_path):
    shot.luxar.exposure = -5  # nothing is clipped
    plain = srgb.srgb_to_linear(render_still(shot, tmp_path) / 255)
    tree, result = movies.create_compositor(shot)
    flip, blur = map(tree.nodes.new, ("CompositorNodeFlip", "CompositorNodeBlur"))
    flip.inputs["Flip X"].default_value = flip.inputs["Flip Y"].default_value = True
    blur.inputs["Size"].default_value, blur.inputs["Type"].default_value = (2, 2), "Flat"
    tree.links.new(movies.add_render_layers(tree, shot).outputs[0], flip.inputs[0])
    tree.links.new(flip.outputs[0], blur.inputs[0])
    tree.links.new(blur.outputs[0], result)
    add_file_output(tree, tmp_path, {"blurred": blur.outputs[0]})
    windows = np.lib.stride_tricks.sliding_window_view(plain[::-1, ::-1], (5, 5), (0, 1))
    expected = windows.mean(axis=(3, 4))
    assert (expected.max(axis=(0, 1))[[0, 2]] > 0.05).all()
    actual = srgb.srgb_to_linear(render_still(shot, tmp_path) / 255)
    np.testing.assert_allclose(actual[2:-2, 2:-2], expected, atol=0.006)
    saved = read_channels(tmp_path / "nodes.exr")["blurred.R"]
    np.testing.assert_allclose(saved[2:-2, 2:-2], expected[..., 0], atol=0.006)


def assert_data_passes(light, depth, mask):
    assert light[FRONT_PIXEL] > 2 and light[SIDE_PIXEL] > 2 and light[BEHIND_PIXEL] == 0
    assert (depth[FRONT_PIXEL], depth[BEHIND_PIXEL]) == pytest.approx((4, 4.4), abs=0.01)
    assert depth[45, 26] > 1e4
    assert (mask[FRONT_PIXEL], mask[BEHIND_PIXEL], mask[60, 10]) == pytest.approx((1, 0, 0))


@pytest.mark.parametrize("engine", ["CYCLES", "BLENDER_EEVEE"])
def test_data_passes_can_be_wired(shot, tmp_path, engine):
    movies.set_engine(shot, engine)
    shot.luxar.passes_enabled = True
    tree, result = movies.create_compositor(shot)
    outputs = movies.add_render_layers(tree, shot).outputs
    tree.links.new(outputs["Luxar nuclei Mask"], result)
    names = {"light": "Luxar HDR", "depth": "Luxar Depth", "mask": "Luxar nuclei Mask"}
    add_file_output(tree, tmp_path, {key: outputs[name] for key, name in names.items()})
    links = sorted((link.from_socket.name, link.to_socket.name) for link in tree.links)
    assert tuple(render_still(shot, tmp_path)[SIDE_PIXEL]) == (255, 255, 255)
    channels = read_channels(tmp_path / "nodes.exr")
    assert_data_passes(channels["light.R"], channels["depth.V"], channels["mask.V"])
    assert sorted((link.from_socket.name, link.to_socket.name) for link in tree.links) == links
    shot.luxar.passes_enabled = False
    assert not shot.view_layers[0].aovs


@pytest.mark.parametrize("is_animation", [False, True])
def test_multilayer_file_has_data_passes_for_each_view_layer(shot, tmp_path, is_animation):
    render, second = shot.render, shot.view_layers.new("Second")
    second.use_pass_z = True
    render.image_settings.media_type, render.filepath = "MULTI_LAYER_IMAGE", str(tmp_path / "a##")
    shot.frame_end = 1
    if is_animation:  # also with the AOVs, in one part, and in a region
        shot.luxar.passes_enabled = render.image_settings.use_exr_interleave = True
        render.use_border, render.border_min_x, render.border_min_y = True, 0.25, 0.25
    bpy.ops.render.render(write_still=True, animation=is_animation)
    (path,) = tmp_path.iterdir()
    channels = read_channels(path)
    for layer in ("ViewLayer", "Second"):
        names = ("Luxar HDR.R", "Luxar Depth.X", "Luxar nuclei Mask.X")
        assert_data_passes(*(channels[f"{layer}.{name}"] for name in names))
        assert channels[f"{layer}.Combined.B"][BEHIND_PIXEL] == pytest.approx(0.5, abs=0.01)
    assert channels["Second.Depth.Z"][BEHIND_PIXEL] == pytest.approx(4.4, abs=0.05)
    node = movies.create_compositor(shot)[0].nodes.new("CompositorNodeImage")
    node.image = bpy.data.images.load(str(path))
    node.layer = "Second"
    assert {"Luxar HDR", "Luxar nuclei Mask"} <= {socket.name for socket in node.outputs}


def test_multilayer_file_omits_object_passes_beyond_their_limit(shot, tmp_path):
    for _ in range(MAX_OBJECT_PASSES):
        shot.collection.objects.link(shot.objects["nuclei"].copy())
    shot.render.image_settings.media_type = "MULTI_LAYER_IMAGE"
    shot.render.filepath = str(tmp_path / "a")
    bpy.ops.render.render(write_still=True)
    passes = {name.split(".")[1] for name in read_channels(tmp_path / "a.exr") if "Luxar" in name}
    assert passes == {"Luxar HDR", "Luxar Depth"}


@pytest.mark.parametrize("engine", ["CYCLES", "BLENDER_EEVEE"])
def test_dark_background_keeps_the_light_of_the_world(shot, tmp_path, engine):
    shot.world = bpy.data.worlds.new("White")
    shot.world.node_tree.nodes["Background"].inputs[0].default_value = (1, 1, 1, 1)
    movies.set_engine(shot, engine)
    shot.objects["Cube"].data.materials.clear()
    assert bpy.ops.luxar.darken_world() == {"FINISHED"}
    pixels = render_still(shot, tmp_path)
    assert tuple(pixels[SIDE_PIXEL]) == (255, 0, 0) and not pixels[60, 10].any()
    assert pixels[BEHIND_PIXEL].min() > 200
    bpy.ops.luxar.darken_world()
    (link,) = shot.world.node_tree.links
    assert link.from_node.name == "Background" and len(shot.world.node_tree.nodes) == 2
