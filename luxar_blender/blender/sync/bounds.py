"""The bounding box of a frame's draw items."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...render.inputs.frame import DrawItem
from ...store.model.bounds import get_box_corners, merge_boxes, transform_box


def compute_bounds_corners(items: Sequence[DrawItem]) -> NDArray[np.float64]:
    """Return the (8, 4) homogeneous corners of the world-space bounding box."""
    result = np.ones((8, 4))
    if items:
        boxes = np.array([item.geometry.bounds for item in items])
        matrices = np.array([item.matrix for item in items])
        result[:, :3] = get_box_corners(merge_boxes(transform_box(boxes, matrices)))
    return result
