"""Reuse of earlier frames: reprojection, then accumulation."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..device import textures
from ..device.arrays import fill_texture
from ..device.programs import get_program
from ..device.textures import Texture, TexturePool
from ..inputs.frame import Matrix
from .texture_region import count_dispatch_rows, get_texture_dimensions

CURRENT_WEIGHT = 0.2
_MATRICES_PER_ROW = 256


class MotionVectors(NamedTuple):
    """A motion vector image: the offset in pixels to each pixel's previous position."""

    texture: Texture


type Motion = MotionVectors | Mapping[int, Matrix]
"""A mapping holds world-to-previous-clip matrices by object id. Other ids have no history."""


def compute_reprojection_matrix(
    matrix: Matrix, previous_matrix: Matrix, previous_camera: Matrix
) -> Matrix:
    """Return an object's world-to-previous-clip matrix. `previous_camera` is a view-projection."""
    # An object with a zero scale has a singular matrix, hence the pseudo-inverse.
    return previous_camera @ previous_matrix @ np.linalg.pinv(matrix)


def reproject_history(
    history: Texture, positions: Texture, previous: Texture, motion: Motion, target: Texture
) -> None:
    """Reproject `history` to the current `positions`. Rejected pixels get a negative alpha."""
    get_program("denoise/reproject.glsl", VECTORS=isinstance(motion, MotionVectors)).run(
        target.width,
        target.height,
        positions=positions,
        previous_positions=previous,
        history=history,
        motion=motion.texture
        if isinstance(motion, MotionVectors)
        else _create_matrix_texture(motion),
        target=target,
    )


def _create_matrix_texture(matrices: Mapping[int, Matrix]) -> Texture:
    """Pack `matrices` by id, one texel per row, for reproject.glsl."""
    rows = max(matrices, default=0) // _MATRICES_PER_ROW + 1
    table = np.zeros((rows * _MATRICES_PER_ROW, 4, 4), "f4")
    for object_id, matrix in matrices.items():
        table[object_id] = matrix
    return textures.create_texture((4 * _MATRICES_PER_ROW, rows), "RGBA32F", table)


def accumulate_history(
    current: Texture,
    history: Texture,
    deviations: float,
    target: Texture,
    weight: float = CURRENT_WEIGHT,
) -> None:
    """Clamp reprojected history to the current neighbourhood, and blend the current frame in."""
    get_program("denoise/neighbourhood.glsl", VARIANCE=False, ACCUMULATE=True).run(
        target.width,
        count_dispatch_rows(target, 1),
        source=current,
        history=history,
        target=target,
        stride=1,
        deviations=deviations,
        weight=weight,
    )


class TemporalAccumulator:
    """A motion-compensated running mean over frames."""

    def __init__(self, deviations: float = 1.0) -> None:
        self._deviations = deviations
        self._texture_pool = TexturePool()
        self._positions: Texture | None = None

    def add_frame(
        self,
        current: Texture,
        positions: Texture,
        motion: Motion | None,
        weight: float = CURRENT_WEIGHT,
    ) -> Texture:
        """Add a frame and return the mean. Restarts if `motion` is None or the size has changed.

        `positions` must not be modified before the next call, which compares its ids.
        """
        size = get_texture_dimensions(current)
        mean, reprojected = (
            self._texture_pool.get("mean", size),
            self._texture_pool.get("reprojected", size),
        )
        previous, self._positions = self._positions, positions
        if motion is None or previous is None or get_texture_dimensions(previous) != size:
            fill_texture(reprojected, (-1.0,) * 4)
        else:
            reproject_history(mean, positions, previous, motion, reprojected)
        accumulate_history(current, reprojected, self._deviations, mean, weight)
        return mean
