"""Tests boxes against the sides of a view."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

type Corners = NDArray[np.float64]
"""(..., 8, 4): the corners of boxes, in homogeneous coordinates."""

_CORNER_INDICES = np.array([*product((0, 1), repeat=3)])


def get_corners(boxes: NDArray[np.float64]) -> Corners:
    """Return the corners of (..., 2, 3) boxes."""
    points = boxes[..., _CORNER_INDICES, [0, 1, 2]]
    return np.concatenate([points, np.ones((*points.shape[:-1], 1))], axis=-1)


def get_max_element_radius(size: tuple[int, int]) -> float:
    """Return the limit, in pixels, on the radius of a point or splat. Captures have none."""
    return max(size) / 2


def is_outside_window(
    clip: Corners, size: tuple[int, int], window: tuple[int, int, int, int], margin: float
) -> NDArray[np.bool_]:
    """Return whether each box, in clip space, is more than `margin` pixels outside `window`."""
    origin, divisors = np.array(window[:2]), clip[..., 3:]
    low, high = (2 * end / size - 1 for end in (origin - margin, origin + window[2:] + margin))
    is_below = (clip[..., :2] < low * divisors).all(-2)
    is_above = (clip[..., :2] > high * divisors).all(-2)
    return np.asarray((is_below | is_above).any(-1))
