"""Scenes whose reference images from Luxar's viewer are in tests/pictures.

To capture them again with a new Luxar: cd tests && python -m support.pictured
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from .shared import REFERENCE_DIRECTORY
from .stores import add_random_node, compile_store

REFERENCE_IMAGE_DIRECTORY = Path(__file__).parents[1] / "pictures"
SIZE = (240, 180)


def _add_mixed_nodes(scene):
    add_random_node(scene, "points", count=120, intensity=0.7)
    add_random_node(scene, "lines", count=10, seed=1, widths=0.01)
    add_random_node(scene, "gsplats", count=40, seed=2, display_gain=4.0)


def _add_hard_edges(scene):
    add_random_node(scene, "mesh", count=7, seed=3, shading="none")
    add_random_node(scene, "points", count=60, radii=0.03, blending_mode="opaque")


def _add_ordered_layers(scene):
    """The order of creation, of depth and of layers all differ."""
    for seed, (order, color) in enumerate(
        [(2, (1, 0.1, 0.1)), (-1, (0.1, 1, 0.1)), (0, (0.1, 0.2, 1))]
    ):
        attributes = {
            "colors": color,
            "radii": 0.16,
            "blending_mode": "normal",
            "layer_order": order,
        }
        add_random_node(scene, "points", f"layer {order}", seed=seed, **attributes)
    add_random_node(scene, "gsplats", "unranked", seed=4, display_gain=4.0)
    add_random_node(scene, "lines", "ranked", count=8, seed=5, layer_order=1)


def _add_ribbons(scene):
    """Lines this wide relative to their node exceed the viewer's cost threshold for ribbons."""
    rng = np.random.default_rng(6)
    path = np.sin(np.cumsum(rng.normal(0, 0.25, (60, 3)), axis=0)).astype("f4")
    widths, colors = rng.uniform(0.003, 0.05, 60), rng.uniform(0.1, 0.7, (60, 3))
    scene.add_lines("seen", path, widths.astype("f4"), colors.astype("f4"), line_type="polyline")
    dense_path = rng.uniform(-0.003, 0.003, (200, 3)).astype("f4")
    scene.add_lines("black", dense_path, 0.3, (0, 0, 0), line_type="polyline")


SCENES = {
    "fxaa": (_add_hard_edges, {"fxaa_enabled": True}, {}),
    "msaa": (_add_hard_edges, {"msaa_enabled": True}, {}),
    "cinematic": (_add_mixed_nodes, {"cinematic_mode": True}, {}),
    "cinematic-authored": (
        _add_mixed_nodes,
        {
            "cinematic_mode": True,
            "vignette_enabled": False,
            "bloom_strength": 0.3,
            "chromatic_lens_principal_point_x": -0.2,  # Luxar writes this, but its viewer drops it
        },
        {"fov_preset": "50mm Normal"},
    ),
    "orthographic": (_add_mixed_nodes, {"control_type": "ortho"}, {}),
    "orthographic-zoom": (_add_mixed_nodes, {"control_type": "ortho"}, {"zoom": 1.8, "fov": 60}),
    "ribbons": (_add_ribbons, {}, {}),
    "layer-order": (_add_ordered_layers, {}, {}),
}


def write_scene(name, directory):
    """Compile one of `SCENES`, and return its path."""
    import luxar

    add_nodes, config, camera = SCENES[name]
    camera = luxar.CameraConfig(position=(1, 0.8, 3), target=(0, 0, 0), **camera)
    path = Path(directory) / f"{name}.luxar.zarr"
    with compile_store(path, config={**config, "camera": camera}) as scene:
        add_nodes(scene)
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as store_directory:
        for scene_name in SCENES:
            write_scene(scene_name, store_directory)
        viewer = [
            sys.executable,
            REFERENCE_DIRECTORY / "viewer.py",
            "capture-all",
            store_directory,
            REFERENCE_IMAGE_DIRECTORY,
        ]
        subprocess.run([*viewer, "--size={}x{}".format(*SIZE), "--angle=gl-egl"], check=True)
