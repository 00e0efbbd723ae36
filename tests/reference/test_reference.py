"""Imports every reference scene and compares it with the image from Luxar's viewer."""

import pytest
from support import shared
from support.blender import import_store, render_rgb, reset_blend_file
from support.tunings import force_binned_meshes, override_profile


@pytest.mark.gpu
@pytest.mark.parametrize("path", ["tiles", "sprites"])
@pytest.mark.parametrize("name", shared.list_reference_names())
def test_matches_the_viewer(scene, name, path):
    store = shared.get_reference_scene(name)
    scene = reset_blend_file((480, 360))
    import_store(store)
    scene.luxar.render_path = path
    # The viewer's images are captured without noise, which matches only statistically.
    scene.luxar.detector_noise_enabled = False
    psnr = 33 if name.startswith("mesh-") else 38
    shared.assert_matches_reference(
        shared.REFERENCE_DIRECTORY / "images" / f"{name}.png", render_rgb(), psnr
    )


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", [n for n in shared.list_reference_names() if n.startswith("mesh-")]
)
def test_tile_binned_meshes_match_the_viewer(scene, name):
    with force_binned_meshes():
        test_matches_the_viewer(scene, name, "sprites")


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["blend-volumetric", "core-occlusion"])
def test_default_device_profile_matches_the_viewer(scene, name):
    """Ordinary cards get this profile. LUXAR_DEVICE_PROFILE=default applies it to every test."""
    from luxar_blender.render.device.device_profile import DeviceProfile

    with override_profile(**vars(DeviceProfile())):
        test_matches_the_viewer(scene, name, "tiles")
