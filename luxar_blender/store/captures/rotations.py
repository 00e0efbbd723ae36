"""Quaternions, as planes of w, x, y and z."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MIN_LENGTH = 1e-18
"""Its square is a normal float32."""


def compute_rotation_matrices(quaternions: NDArray[Any]) -> NDArray[Any]:
    """Return (3, 3, ...) matrices for quaternions of any length; NaN for a length of 0."""
    w, x, y, z = quaternions * np.sqrt(2 / np.square(quaternions).sum(axis=0))
    xx, yy, zz, xy, xz, yz = x * x, y * y, z * z, x * y, x * z, y * z
    wx, wy, wz = w * x, w * y, w * z
    first = [1 - yy - zz, xy - wz, xz + wy]
    second = [xy + wz, 1 - xx - zz, yz - wx]
    third = [xz - wy, yz + wx, 1 - xx - yy]
    return np.array([first, second, third])


def compute_cholesky_factors(quaternions: NDArray[Any], scales: NDArray[Any]) -> NDArray[Any]:
    """Return the six planes of `Splats.cholesky`.

    This orthogonalises the rows of R S. Factorising the covariance would lose thin splats.
    """
    rows = compute_rotation_matrices(quaternions) * scales
    factors = np.empty((6, rows.shape[2]), rows.dtype)
    diagonal_indices = (0, 2, 5)
    for index, row in enumerate(rows):
        length = factors[diagonal_indices[index]] = np.sqrt(np.square(row).sum(axis=0))
        direction = row / np.maximum(length, _MIN_LENGTH)
        for later in range(index + 1, 3):
            projection = (rows[later] * direction).sum(axis=0)
            factors[diagonal_indices[later] - later + index] = projection
            rows[later] -= projection * direction
    return factors


def complete_quaternions(components: NDArray[Any], largest: NDArray[Any] | int) -> NDArray[Any]:
    """Insert, at index `largest`, the positive fourth component of unit quaternions."""
    missing = np.sqrt((1 - np.square(components).sum(axis=0)).clip(0))
    indices = np.arange(4)[:, None]
    shifted = np.where(indices < largest, components[[0, 1, 2, 2]], components[[0, 0, 1, 2]])
    return np.where(indices == largest, missing, shifted)
