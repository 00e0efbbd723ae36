"""Tests whether converted data can be reused."""

from collections.abc import Sequence

import numpy as np

from ...render.inputs.frame import DrawItem, Matrix
from ...store.model.bounds import get_box_corners, transform_points
from .material import get_material_key

_TOLERANCE = 1e-4
"""Relative. Blender's 32-bit matrices make an item jitter in its anchor's space as that moves."""


def are_items_equal(first: Sequence[DrawItem], second: Sequence[DrawItem]) -> bool:
    return len(first) == len(second) and all(map(_is_item_equal, first, second))


def _is_item_equal(first: DrawItem, second: DrawItem) -> bool:
    if _get_exact_key(first) != _get_exact_key(second):
        return False
    corners = get_box_corners(first.geometry.bounds)
    matrices = zip(_list_matrices(first), _list_matrices(second), strict=True)
    return abs(first.unit / second.unit - 1) < _TOLERANCE and all(
        _are_points_close(transform_points(corners, old), transform_points(corners, new))
        and _are_points_close(np.eye(4, 3) @ old[:3, :3], np.eye(4, 3) @ new[:3, :3])
        for old, new in matrices
    )


def _get_exact_key(item: DrawItem) -> object:
    cutters = [(cutter.shape, cutter.keep_inside) for cutter in item.cutters]
    return item.geometry, get_material_key(item.geometry, item.style), cutters


def _list_matrices(item: DrawItem) -> list[Matrix]:
    """Return the matrices from the item's coordinates to its anchor's, and to each cutter's."""
    return [item.matrix, *(np.linalg.pinv(cutter.matrix) @ item.matrix for cutter in item.cutters)]


def _are_points_close(first: Matrix, second: Matrix) -> bool:
    return bool(np.abs(first - second).max() <= _TOLERANCE * np.ptp(first, axis=0).max())
