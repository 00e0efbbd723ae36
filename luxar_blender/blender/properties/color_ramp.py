"""The colour ramp of a node. A texture data-block holds it, so its stops can be keyframed."""

from collections.abc import Sequence
from typing import Any

import bpy
import numpy as np

from ...core.viewer_config import Vector
from ...store.model.color_ramps import RAMP_POSITIONS

MAX_STOP_COUNT = 32
"""The limit of Blender's colour ramp."""


def create_ramp(settings: Any, colors: Sequence[Vector] = ((0, 0, 0), (1, 1, 1))) -> None:
    """Give `Object.luxar` a new ramp with evenly spaced linear `colors`."""
    texture = bpy.data.textures.new(f"{settings.id_data.name} Ramp", "NONE")
    texture.use_color_ramp = True
    stops = texture.color_ramp.elements
    for position in np.linspace(0, 1, len(colors))[1:-1]:
        stops.new(position)
    for stop, color in zip(stops, colors, strict=True):
        stop.color = (*color, 1)
    settings.ramp_texture = texture


def sample_ramp(settings: Any) -> bytes | None:
    """Return `RenderAttributes.ramp_samples`; None if the object has no ramp."""
    if not (ramp := settings.ramp_texture and settings.ramp_texture.color_ramp):
        return None
    return np.array([*map(ramp.evaluate, RAMP_POSITIONS)], np.float32)[:, :3].tobytes()
