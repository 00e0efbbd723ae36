"""Draws opaque meshes of many small triangles in compute shaders.

A hardware rasteriser sets up only a few triangles per clock cycle, and on a data-centre GPU only
one. The choice of this path depends only on the frame, so rendering is deterministic.
"""

from typing import Any, cast

import numpy as np

from ...core.geometry import Mesh
from ..batching.camera import get_view_pose
from ..batching.draw_table import DrawTable
from ..device import device_profile, textures
from ..device.arrays import dispatch_1d, fill_texture
from ..device.programs import get_program
from ..inputs.frame import DrawItem, View
from .target import RenderTarget

_MAX_EDGE_PIXELS = 100
"""In pixels. It bounds an invocation's work, and keeps products of subpixels within 32 bits."""
_DEPTH_PASS, _FACE_PASS, _EDGE_PASS = range(3)


def is_eligible(item: DrawItem) -> bool:
    """Return whether a mesh is large, and has no cutters, alpha cutout or texture."""
    mesh = cast(Mesh, item.geometry)
    return (
        mesh.count >= device_profile.get_current_profile().min_compute_triangles
        and not item.cutters
        and mesh.texture is None
        and mesh.colors.shape[1] == 3
        and not item.style.is_filtered
        and item.style.opacity >= mesh.surface.alpha_cutoff
    )


def _compute_max_magnification(draw_table: DrawTable, item_index: int, view: View) -> float:
    """Return an upper bound on pixels per unit; infinite if the mesh is near-clipped or faded."""
    (axes, eye), node, projection = (
        get_view_pose(view),
        draw_table.node_rows[item_index],
        view.projection,
    )
    linear = axes @ node["rows"][:, :3]
    depth = axes[2] @ (draw_table.centres[item_index] - eye)
    half_depth = np.abs(linear[2]) @ node["box"]["half_extents"]
    near = depth - half_depth
    zoom = np.linalg.norm(linear, 2) * max(np.diag(projection)[:2] * view.size) / 2
    clip = projection @ (0, 0, -near, 1)
    if clip[2] < -clip[3]:
        return np.inf
    if view.is_orthographic:
        return zoom
    # Off the axis, perspective stretches by the secant of the angle.
    max_tangent = np.hypot(*((1 + np.abs(projection[:2, 2])) / np.diag(projection)[:2]))
    is_unfaded = near > 2 * node["box"]["near_fade_distance"]
    return zoom / near * np.hypot(1, max_tangent) if is_unfaded else np.inf


def try_draw_mesh(
    draw_table: DrawTable,
    item_index: int,
    target: RenderTarget,
    defines: dict[str, int],
    resources: dict[str, Any],
) -> bool:
    """Draw an eligible opaque mesh if its triangles are small in this view; return True if so."""
    mesh, upload = cast(Mesh, draw_table.items[item_index].geometry), draw_table.uploads[item_index]
    magnification = _compute_max_magnification(draw_table, item_index, target.view)
    if magnification == np.inf:
        return False
    raster_shader = get_program("scene/tiles/compute_raster.glsl", **defines, SHADE=0)
    images = {
        name: target.texture_pool.get(name, target.size, "R32UI")
        for name in ("min_depths", "faces")
    }
    resources = {**resources, **images}
    if "longest edge" not in upload.mesh_cache:
        longest_edge = textures.create_texture((1, 1), "R32UI")
        fill_texture(longest_edge)
        dispatch_1d(
            raster_shader, mesh.count, **resources | {"faces": longest_edge}, pass_index=_EDGE_PASS
        )
        upload.mesh_cache["longest edge"] = textures.read_texture(longest_edge).item()
    if upload.mesh_cache["longest edge"] * magnification > _MAX_EDGE_PIXELS:
        return False

    for image in images.values():
        fill_texture(image)
    for pass_index in (_DEPTH_PASS, _FACE_PASS):
        dispatch_1d(raster_shader, mesh.count, **resources, pass_index=pass_index)
    dispatch_1d(
        get_program("scene/tiles/compute_raster.glsl", **defines, SHADE=1),
        target.size[0] * target.size[1],
        **resources,
        pass_index=_FACE_PASS,
        color_target=target.attachments.color,
        depths=target.get_writable_depth(),
    )
    return True
