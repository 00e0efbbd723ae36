"""Edge-case scenes, compared with images from Luxar's viewer."""

from pathlib import Path

import numpy as np
import pytest
from support import corners, shared
from support.blender import assert_images_similar, import_store, render_rgb, reset_blend_file

pytestmark = pytest.mark.gpu

IMAGE_DIRECTORY = Path(__file__).with_name("pictures")
CAMERA_SCENE_PREFIXES = ("framing", "waypoint", "units", "flat", "turning")
"""These test only the camera, so one render path is sufficient."""
VARIANTS = (
    *(f"framing-node-{kind}" for kind in ("lines", "gsplats", "mesh")),
    *("framing-up", "framing-up-against-view", "framing-position", "framing-target"),
    *("ortho-default-zoom", "waypoint-first", "units-huge", "fly", "flat-one-axis"),
)
"""Similar to other scenes, so only `scripts/compare_with_viewer.py` renders them."""


def open_edge_case(name, directory):
    scene = reset_blend_file(corners.get_image_size(name))
    import_store(corners.write_scene(name, directory / f"{name}.luxar.zarr"))
    # The viewer's images are captured without noise.
    scene.luxar.detector_noise_enabled = False
    return scene


@pytest.mark.parametrize("name", [name for name in corners.SCENES if name not in VARIANTS])
def test_matches_the_viewer(scene, tmp_path, name):
    scene = open_edge_case(name, tmp_path)
    for render_path in ["auto"] if name.startswith(CAMERA_SCENE_PREFIXES) else ["tiles", "sprites"]:
        scene.luxar.render_path = render_path
        shared.assert_matches_reference(
            IMAGE_DIRECTORY / f"{name}.png", render_rgb(), corners.get_min_psnr(name)
        )


@pytest.mark.parametrize("mode", ["normal", "opaque"])
@pytest.mark.parametrize("distance", [20, 0.7])
def test_coplanar_layers_are_drawn_in_creation_order(scene, tmp_path, mode, distance):
    corners.write_coplanar_layers(tmp_path / "a.luxar.zarr", [mode] * 4, control_type="ortho")
    root = import_store(tmp_path / "a.luxar.zarr")
    scene.camera.location *= distance / scene.camera.location.length
    default_image = render_rgb()
    for order, obj in enumerate(sorted(root.children, key=lambda obj: obj.name)):
        obj.luxar.layer_order = order
        obj.location.z += 0.001 * order
    assert_images_similar(render_rgb(), default_image)


def test_the_exact_order_interleaves_translucent_nodes(scene, tmp_path):
    scene = open_edge_case("translucent-nodes", tmp_path)
    by_node = render_rgb().astype(int)
    scene.luxar.exact_order = True
    by_element = render_rgb()
    assert np.abs(by_element - by_node).max() > 30
    assert by_element.mean() == pytest.approx(by_node.mean(), rel=0.1)
