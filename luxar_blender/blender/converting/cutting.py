"""Applies cutters to converted geometry."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.geometry import Geometry
from ...render.inputs.frame import Cutter, Matrix
from ...store.model.bounds import transform_points
from ..common.primitives import get_traits


def cut_geometry(geometry: Geometry, to_world: Matrix, cutters: Sequence[Cutter]) -> Geometry:
    """Return the elements whose centres no cutter removes."""
    index_field = get_traits(geometry).index_field
    if not cutters:
        return geometry
    positions = geometry.positions
    centres = positions[getattr(geometry, index_field)].mean(axis=1) if index_field else positions
    return select_elements(geometry, is_kept_by_cutters(centres, to_world, cutters))


def select_elements(geometry: Geometry, is_kept: NDArray[np.bool]) -> Geometry:
    """Return the points, splats, segments or triangles for which `is_kept` is true."""
    if index_field := get_traits(geometry).index_field:
        changes: dict[str, Any] = {index_field: getattr(geometry, index_field)[is_kept]}
        return replace(geometry, **changes)
    indices = np.flatnonzero(is_kept)
    arrays = {field.name: getattr(geometry, field.name) for field in fields(geometry)}
    selected: dict[str, Any] = {
        name: array[indices]
        for name, array in arrays.items()
        if isinstance(array, np.ndarray) and len(array) == len(is_kept)
    }
    return replace(geometry, **{"rows": indices.astype("u4"), **selected})


def is_kept_by_cutters(
    points: NDArray[np.float32], to_world: Matrix, cutters: Sequence[Cutter]
) -> NDArray[np.bool]:
    """The CPU counterpart of the cutter test in camera.glsl."""
    is_kept = np.ones(len(points), bool)
    for cutter in cutters:
        matrix = np.linalg.pinv(cutter.matrix) @ to_world
        local = transform_points(points, matrix)
        distances = np.linalg.norm(local, np.inf if cutter.shape == "box" else 2, axis=1)
        is_inside = local[:, 2] > 0 if cutter.shape == "plane" else distances < 1
        is_kept &= is_inside == cutter.keep_inside
    return is_kept
