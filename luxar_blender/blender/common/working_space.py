"""Converting between linear Rec. 709, in which all Luxar colours are, and the working space."""

from functools import cache
from typing import Any

import bpy
import numpy as np
from mathutils import Color
from numpy.typing import ArrayLike, NDArray


def get_working_space_matrix() -> NDArray[np.float64] | None:
    """Return the 3 x 3 matrix from Rec. 709 to the working space, or None if they are the same."""
    return _get_matrix(bpy.data.colorspace.working_space)


def to_working_space(colors: ArrayLike) -> NDArray[Any]:
    """Convert RGB or RGBA colours from Rec. 709. Returns `colors` itself if nothing changes."""
    return _transform_colors(colors, get_working_space_matrix())


def from_working_space(colors: ArrayLike) -> NDArray[Any]:
    """Convert RGB or RGBA colours to Rec. 709. Returns `colors` itself if nothing changes."""
    matrix = get_working_space_matrix()
    return _transform_colors(colors, None if matrix is None else np.linalg.inv(matrix))


@cache
def _get_matrix(_working_space: str) -> NDArray[np.float64] | None:
    matrix = np.array([Color(row).from_rec709_linear_to_scene_linear() for row in np.eye(3)]).T
    return None if np.allclose(matrix, np.eye(3), atol=1e-3) else matrix


def _transform_colors(colors: ArrayLike, matrix: NDArray[np.floating] | None) -> NDArray[Any]:
    if matrix is None:
        return np.asarray(colors)
    converted = np.array(colors, "f4")
    converted[..., :3] = converted[..., :3] @ matrix.T.astype("f4")
    return converted
