"""Relates the coordinates of a standalone splat fit to those of the image that it was fitted to."""

import numpy as np
from numpy.typing import NDArray

from ...core.attributes import is_number
from ..model.source import SceneSource
from ..scene import Store
from .coordinates import PIXEL_UNIT
from .image import SPACE_AXES
from .source import VolumeSource


def find_fit_matrix(fit: SceneSource, image: SceneSource) -> NDArray[np.float64] | None:
    """Return the matrix from `fit` to `image` coordinates; None if they are not such a pair.

    A fit's centres are voxel indices in the array's axis order, times any voxel size it records.
    """
    if not (isinstance(fit, Store) and fit.is_standalone and isinstance(image, VolumeSource)):
        return None
    axes = [fit.dimensions[column] for column in fit.initial_slice.displayed]
    names = [axis.name for axis in axes]
    if names == [*"XYZ"][: len(names)]:  # the placeholders of a fit without axis names
        names.reverse()
    names = [name.lower() for name in names]
    record = (fit.metadata_index.find_document("fitting") or {}).get("attributes") or {}
    sizes = None if record.get("physical_coordinates") is False else record.get("voxel_size")
    sizes = [sizes] * len(names) if is_number(sizes) else sizes
    if not (
        isinstance(sizes, list)
        and len(sizes) >= len(names)
        and all(is_number(s) and s > 0 for s in sizes)
    ):
        if any(axis.unit not in ("", PIXEL_UNIT) for axis in axes):
            return None
        sizes = [1.0] * len(names)
    if sorted(names) != [*SPACE_AXES][: len(names)]:
        return None
    to_indices = np.eye(4)
    to_indices[: len(names), : len(names)] = 0
    for column, name in enumerate(names):
        to_indices[SPACE_AXES.index(name), column] = 1 / sizes[column]
    shape = record.get("source_shape")
    return image.get_index_matrix(shape if isinstance(shape, list) else ()) @ to_indices
