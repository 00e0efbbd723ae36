"""Axis-aligned bounding boxes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.attributes import Attributes
from ...core.frustum import get_corners

type Box = NDArray[np.float64]
"""(2, D): the minimum and the maximum."""

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def read_bounds(attributes: Attributes, key: str = "position_bounds") -> Box | None:
    """Return the box under `key`; None if there is none, or none that is finite."""
    box = attributes.get_child(key)
    coordinates = box.get_list("min") + box.get_list("max")
    if not coordinates or any(
        isinstance(end, float) and not abs(end) < _FLOAT32_MAX for end in coordinates
    ):
        return None
    low = box.require_floats("min")
    return np.array([low, box.require_floats("max", len(low))])


def transform_points(points: NDArray[Any], matrix: NDArray[Any]) -> NDArray[Any]:
    """Apply an affine `matrix` to (N, 3) `points`."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def transform_box(box: Box, matrix: NDArray[np.float64]) -> Box:
    """Return the bounds of `box` under an affine `matrix`. Leading axes are broadcast."""
    linear, low, high = matrix[..., :3, :3], box[..., 0, :], box[..., 1, :]
    center = np.matvec(linear, (low + high) / 2) + matrix[..., :3, 3]
    half_extents = np.matvec(np.abs(linear), (high - low) / 2)
    return np.stack([center - half_extents, center + half_extents], axis=-2)


def merge_boxes(boxes: Sequence[Box] | Box) -> Box:
    """Return the box around one or more `boxes`."""
    return np.array([np.min(boxes, axis=(0, 1)), np.max(boxes, axis=(0, 1))])


def get_box_corners(box: Box) -> NDArray[np.float64]:
    """Return the (8, 3) corners. Bits 2, 1 and 0 of an index select the maximum X, Y and Z."""
    return get_corners(box)[:, :3]
