"""OME-Zarr's coordinate transformations, as homogeneous matrices over an array's axes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...core.attributes import Attributes, format_value, is_number


def compose_transforms(
    entries: Sequence[object], axis_count: int, error_context: str, warnings: list[str]
) -> NDArray[np.float64]:
    """Return the product of transformations, first to last. Unsupported ones add a warning."""
    matrix = np.eye(axis_count + 1)
    for entry in entries:
        transform = Attributes(entry, f"{error_context}, a coordinate transformation")
        matrix = _parse_transform(transform, axis_count, warnings) @ matrix
    return matrix


def _parse_transform(transform: Attributes, count: int, warnings: list[str]) -> NDArray[np.float64]:
    matrix, kind = np.eye(count + 1), transform.get_string("type", "")
    if kind == "sequence":
        entries = transform.get_list("transformations")
        return compose_transforms(entries, count, transform.error_context, warnings)
    if kind == "scale" and kind in transform:
        if not (scale := transform.require_floats(kind, count)).all():
            raise transform.make_error(kind, "numbers other than 0")
        matrix[:count, :count] = np.diag(scale)
    elif kind == "translation" and kind in transform:
        matrix[:count, count] = transform.require_floats(kind, count)
    elif kind in ("affine", "rotation") and kind in transform:
        rows, width = transform.get_list(kind), count + (kind == "affine")
        if len(rows) != count or not all(
            isinstance(row, list) and len(row) == width and all(map(is_number, row)) for row in rows
        ):
            raise transform.make_error(kind, f"{count} rows of {width} finite numbers")
        matrix[:count, :width] = rows
        if np.linalg.matrix_rank(matrix[:count, :count]) < count:
            raise transform.make_error(kind, "an invertible matrix")
    elif kind == "mapAxis":
        if sorted(order := transform.require_floats(kind, count).tolist()) != [*range(count)]:
            raise transform.make_error(kind, "a permutation of the axes")
        matrix[:count] = matrix[np.array(order, int)]
    elif kind != "identity":
        warnings.append(f"A coordinate transformation of type {format_value(kind)} is not applied")
    return matrix
