"""Approximates a glowing volume by a few spherical lights."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...render.voxels.sources import LEAF_SIDE, LeafArray
from ..converting.volumes.grids import DENSITY_GRID, EMISSION_GRID

GRID_RESOLUTION = 32
"""Each leaf becomes one light, so there are at most 64."""
_MIN_FRACTION = 1e-3
"""Of the total light. A fainter leaf gets no light."""


class LightCluster(NamedTuple):
    """Lengths are in voxels."""

    center: NDArray[Any]
    radius: float
    intensity: NDArray[Any]
    """The integral of the RGB emission that leaves the volume."""


def cluster_emission(grids: Mapping[str, LeafArray]) -> list[LightCluster]:
    if EMISSION_GRID not in grids:
        return []
    emission = grids[EMISSION_GRID].values.astype("f8") * grids[EMISSION_GRID].scale
    if DENSITY_GRID in grids:
        emission *= _compute_transmittances(grids[DENSITY_GRID])
    offsets = np.indices((LEAF_SIDE,) * 3).reshape(3, -1).T
    weights = emission.sum(axis=-1)
    clusters = []
    for leaf in np.argwhere(weights.sum(axis=-1) > _MIN_FRACTION * weights.sum()):
        mean = np.average(offsets, axis=0, weights=weights[*leaf])
        variance = np.average(np.square(offsets - mean).sum(axis=1), weights=weights[*leaf])
        intensity = emission[*leaf].sum(axis=0)
        clusters.append(LightCluster(LEAF_SIDE * leaf + mean, float(variance**0.5), intensity))
    return clusters


def _compute_transmittances(density: LeafArray) -> NDArray[Any]:
    """Return the mean transmittance from each voxel to the outside, along the six axes."""
    counts = density.values.shape[:3]
    leaves = density.values.reshape(*counts, *(LEAF_SIDE,) * 3).astype("f8") * density.scale
    interleaved = leaves.transpose(0, 3, 1, 4, 2, 5)
    dense = interleaved.reshape(np.multiply(counts, LEAF_SIDE))
    result = np.zeros(dense.shape)
    for axis in range(3):
        after = dense.cumsum(axis)
        result += np.exp(dense - after) + np.exp(after - dense.sum(axis, keepdims=True))
    result *= -np.expm1(-dense.clip(1e-9)) / dense.clip(1e-9) / 6  # absorption within the voxel
    return result.reshape(interleaved.shape).transpose(0, 2, 4, 1, 3, 5).reshape(*counts, -1, 1)
