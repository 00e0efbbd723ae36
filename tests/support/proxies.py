"""Scenes for the tests of proxies and converted volumes."""

from functools import cache

import bpy
import numpy as np

from luxar_blender.blender.rendering.final import FinalRenderer
from luxar_blender.blender.tools.assign import set_from_text
from support import movies, stores
from support.blender import get_depsgraph


@cache
def write_time_lapse(directory):
    """Return the path of a store with each kind of node over three time points."""
    path = directory / "kinds.luxar.zarr"
    dimensions = [*"xyz", stores.make_dimension("time", 3)]
    with stores.compile_store(path, dimensions, config=movies.NEUTRAL_CONFIG) as writer:
        for kind in stores.KINDS:
            data = getattr(stores, kind)(36, 4)
            positions = next(iter(data.values()))
            positions[:, :3] = np.random.default_rng(1).uniform(-0.8, 0.8, (36, 3))
            positions[:, 3] = np.repeat(np.arange(3), 12)
            data |= {"points": {"radii": 0.12}, "lines": {"widths": 0.06}}.get(kind, {})
            getattr(writer, f"add_{kind}")(kind, **data)
    return path


def open_node(scene, store, kind, **look):
    """Import `store` with only one node visible, and enable the root's proxy."""
    root = movies.import_with_top_camera(scene, store)
    scene.render.resolution_x = scene.render.resolution_y = 48
    scene.camera.data.type, scene.camera.data.ortho_scale = "ORTHO", 2.4
    scene.camera.data.clip_start = 0.3
    for other in stores.KINDS:
        scene.objects[other].luxar.visible = other == kind
    for key, value in look.items():
        set_from_text(scene.objects[kind].luxar, key, str(value))
    root.luxar.proxy_enabled, root.luxar.proxy_resolution = True, 64
    return root


def render_luxar_hdr():
    """Return the Luxar renderer's linear RGB, top row first."""
    return FinalRenderer().render(get_depsgraph()).read_hdr()[::-1, :, :3].copy()


def render_linear(scene, directory):
    """Render with the scene's engine, and return linear RGB, top row first."""
    scene.render.image_settings.file_format = "OPEN_EXR"
    scene.render.filepath = str(path := directory / "linear.exr")
    bpy.ops.render.render(write_still=True)
    channels = movies.read_channels(path)
    return np.stack([channels[name] for name in "RGB"], axis=-1)


def use_cycles(scene, samples=4):
    """Select Cycles with a pixel filter as narrow as Luxar's, and no limit on indirect light."""
    movies.set_engine(scene, "CYCLES", samples)
    scene.cycles.filter_width, scene.cycles.sample_clamp_indirect = 1.0, 0


def add_plane(shader_type, location=(0, 0, 0), size=100.0, **inputs):
    """Add a horizontal plane whose material is one white shader node."""
    bpy.ops.mesh.primitive_plane_add(size=size, location=location)
    plane, material = bpy.context.object, bpy.data.materials.new(shader_type)
    tree = material.node_tree
    tree.nodes.remove(tree.nodes["Principled BSDF"])
    shader = tree.nodes.new(shader_type)
    for name, value in {"Color": (1, 1, 1, 1), **inputs}.items():
        shader.inputs[name].default_value = value
    tree.links.new(shader.outputs[0], tree.nodes["Material Output"].inputs[0])
    plane.data.materials.append(material)
    return plane


def add_window(scene):
    """Put glass that bends no ray in front of the camera, so that it sees only the proxies."""
    distance = 2 * scene.camera.data.clip_start
    window = add_plane("ShaderNodeBsdfRefraction", (0, 0, -distance), 10 * distance, IOR=1.00001)
    window.parent = scene.camera
    return window


def compute_psnr(image, expected):
    return 10 * np.log10(expected.max() ** 2 / np.mean((image - expected) ** 2))


def assert_same_light(image, expected, psnr=35):
    """Assert a peak signal-to-noise ratio, and each channel's total to within 5%."""
    assert compute_psnr(image, expected) >= psnr
    np.testing.assert_allclose(image.sum(axis=(0, 1)), expected.sum(axis=(0, 1)), rtol=0.05)
