"""Finds the voxel displayed at a pixel."""

from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.volume import Volume
from ...render.inputs.frame import DrawItem, Frame

_COPLANAR_TOLERANCE = 1e-5


class VoxelHit(NamedTuple):
    item: DrawItem
    row: int
    location: NDArray[np.float64]
    """The voxel's centre, in world space."""
    distance: float
    """The view distance of the hit."""
    rank: tuple[bool, float]
    """Labels come first, and then the channel that is brightest in its window."""


def find_voxel(frame: Frame, x: int, y: int) -> tuple[VoxelHit | None, float]:
    """Return the voxel at a pixel, and the view distance of the nearest opaque volume surface.

    Of a projection, that voxel is the brightest along the ray, or for a minimum the darkest.
    """
    frame = replace(frame, view=replace(frame.view, region=(x, y, 1, 1)))
    occluders = tuple(item for item in frame.items if item.role != "data")
    hits = [
        hit
        for item in frame.items
        if isinstance(item.geometry, Volume)
        and (hit := _hit_volume(replace(frame, items=(*occluders, item)), item.geometry))
    ]
    surface_distance = min(
        (hit.distance for hit in hits if _is_opaque_surface(hit.item)), default=inf
    )
    limit = surface_distance + _COPLANAR_TOLERANCE * abs(surface_distance)
    visible = (hit for hit in hits if hit.distance <= limit)
    return max(visible, key=lambda hit: hit.rank, default=None), surface_distance


def _is_opaque_surface(item: DrawItem) -> bool:
    projection = item.style.volume and item.style.volume.projection
    return projection in ("isosurface", "slice") and item.style.opacity == 1


def _hit_volume(frame: Frame, volume: Volume) -> VoxelHit | None:
    """Return the hit on the last item of `frame`, which is `volume`."""
    from ...render.device import textures
    from ...render.volumes.rasterizer import VolumeRasterizer

    item = frame.items[-1]
    guides = VolumeRasterizer().draw_guide_buffers(frame)
    *position, item_id = textures.read_texture(guides.position)[0, 0].tolist()
    if item_id != len(frame.items):
        return None
    level = volume.levels[0]
    to_world = item.matrix @ level.matrix
    nearest = np.linalg.lstsq(to_world, (*position, 1))[0][:3].round()
    index = nearest.clip(0, np.subtract(level.shape, 1)).astype(int).tolist()
    low, high = item.style.window
    brightness = (level.read_voxel(index) - low) / (high - low)
    return VoxelHit(
        item,
        volume.first_row + int(np.ravel_multi_index(index, level.shape, order="F")),
        to_world[:3] @ (*index, 1),
        float(-frame.view.world_to_view[2] @ (*position, 1)),
        (volume.label_colors is not None, brightness),
    )
