"""Views, random geometry and a render function for tests of the scene rasterizer."""

import numpy as np

from luxar_blender.core.geometry import Lines, Mesh, Points, Splats
from luxar_blender.render.inputs.frame import Frame, View

RASTER_PATHS = ("tiles", "sprites")
KINDS = ("points", "capsules", "ribbons", "splats", "mesh")
MODES = ("additive", "luminous", "max", "normal", "opaque", "volumetric")


def make_float32(*values):
    return np.array(values, "f4")


def look_at(eye, target=(0, 0, 0), up=(0, 1, 0)):
    back = np.subtract(eye, target) / np.linalg.norm(np.subtract(eye, target))
    right = np.cross(up, back) / np.linalg.norm(np.cross(up, back))
    matrix = np.eye(4)
    matrix[:3, :3] = right, np.cross(back, right), back
    matrix[:3, 3] = -matrix[:3, :3] @ eye
    return matrix


def make_perspective_view(
    size=(97, 71), eye=(1, 2, 8), target=(0, 0, 0), fov=45, near=0.1, far=100, **view_options
):
    zoom = 1 / np.tan(np.radians(fov) / 2)
    projection = np.diag([zoom * size[1] / size[0], zoom, (far + near) / (near - far), 0])
    projection[2, 3], projection[3, 2] = 2 * far * near / (near - far), -1
    return View(
        world_to_view=look_at(eye, target), projection=projection, size=size, **view_options
    )


def make_pixel_view(size=(33, 33), **view_options):
    """Return an orthographic view along -Z, at one unit per pixel, centred on the origin."""
    projection = np.diag([2 / size[0], 2 / size[1], -1 / 1000, 1])
    return View(
        world_to_view=look_at((0, 0, 100)), projection=projection, size=size, **view_options
    )


def make_random_geometry(kind, count=300, size=0.1, seed=0):
    rng = np.random.default_rng(seed)
    positions = rng.uniform(-2.5, 2.5, (count, 3)).astype("f4")
    common = {"colors": rng.uniform(0.1, 1, (count, 4)).astype("f4")}
    sizes = (size * rng.lognormal(0, 0.6, count)).astype("f4")
    indices = np.arange(count, dtype="u4")
    if kind == "points":
        return Points(positions=positions, radii=sizes, **common)
    if kind == "splats":
        factors = rng.uniform([0.3, -1, 0.3, -1, -1, 0.3], 1, (count, 6)) * sizes[:, None]
        amplitudes = rng.uniform(0.5, 3, count).astype("f4")
        return Splats(
            positions=positions, amplitudes=amplitudes, cholesky=factors.astype("f4"), **common
        )
    walk = np.sin(np.cumsum(positions * 0.15, axis=0)) * np.float32(2.5)
    if kind == "mesh":
        faces = np.column_stack([indices[:-2], indices[1:-1], indices[2:]])
        return Mesh(positions=walk, faces=faces, normals=positions, **common)
    segments = np.column_stack([indices[:-1], indices[1:]])
    ribbons = kind == "ribbons"
    return Lines(positions=walk, segments=segments, widths=sizes / 2, ribbons=ribbons, **common)


def render_items(items, view=None, rasterizer=None, background=(0, 0, 0, 0), **options):
    """Return the linear colour attachment, bottom row first."""
    from luxar_blender.render.device import textures
    from luxar_blender.render.raster.rasterizer import SceneRasterizer

    rasterizer = rasterizer or SceneRasterizer()
    frame = Frame(items=tuple(items), view=view or make_perspective_view(), **options)
    attachments = rasterizer.draw(frame, background)
    if not rasterizer.check_capacity():
        attachments = rasterizer.draw(frame, background)
        assert rasterizer.check_capacity()
    return textures.read_texture(attachments.color).copy()
