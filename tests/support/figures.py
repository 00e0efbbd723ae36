"""Scenes for the tests of figures, opened through the Python API."""

import numpy as np

import luxar_blender

from .stores import compile_store

SIZE = (160, 120)
FRONT_CAMERA = {"position": (0, 0, 10), "target": (0, 0, 0)}
"""A camera that looks along -Z, with X to the right."""


def make_viewer_config(camera=FRONT_CAMERA, **settings):
    """Return keywords of `luxar.ViewerConfig` without tone mapping."""
    import luxar

    return {"camera": luxar.CameraConfig(**camera), "tone_mapping": "None", **settings}


def open_points_scene(path, positions, size=SIZE, dimensions="xyz", settings=None, **keywords):
    """Open a store whose only node, "dots", has points at `positions`."""
    with compile_store(
        path, dimensions, config=settings or make_viewer_config(), encoding="precision"
    ) as store:
        store.add_points("dots", np.array(positions, "f4"), **{"radii": 0.15, **keywords})
    return luxar_blender.open(path, size)


def find_blob_centers(image):
    """Return the centroids of the connected bright regions, as (x, y) from left to right."""
    from scipy import ndimage

    grey = image.astype(float).sum(axis=2)
    labels, count = ndimage.label(grey > 0)
    return sorted((x, y) for y, x in ndimage.center_of_mass(grey, labels, range(1, count + 1)))
