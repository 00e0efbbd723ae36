"""Stores that hold the same data in different units."""

import numpy as np

from .figures import make_viewer_config
from .stores import compile_store, make_dimension

CORNERS = np.array([[0, 0, 0], [2, 0, 0], [0, 1, 0], [0, 0, 0.5], [1, 1, 0.5]])


def write_series(
    directory, name, unit="um", factor=1, scale=(1, 1, 1), order="xyz", hidden=None, **options
):
    """Write a node `name` that has the first `3 + k` of `CORNERS` at the k-th of 3 positions.

    Coordinates are multiplied by `factor`, divided by `scale` and stored in `order`.
    """
    hidden = hidden or make_dimension("time", 3, unit="min")
    columns = ["xyz".index(axis) for axis in order]
    axes = [make_dimension("xyz"[i], unit=unit, scale=scale[i]) for i in columns]
    corners = (CORNERS * factor / scale)[:, columns]
    rows = [
        (*corner, hidden.range[0] + index * hidden.step)
        for index in range(3)
        for corner in corners[: 3 + index]
    ]
    path = directory / f"{name}.luxar.zarr"
    options = {"config": make_viewer_config(), "encoding": "precision", **options}
    with compile_store(path, [*axes, hidden], **options) as store:
        store.add_points(name, np.float32(rows), radii=0.05 * factor)
    return path


def make_time_axis(unit, step=1, **fields):
    return make_dimension("time", 3, unit=unit, range=(0, 2 * step), step=step, **fields)
