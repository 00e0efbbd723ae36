"""Features that the reference scenes do not cover, compared with captures of Luxar's viewer."""

import pytest
from support import pictured, shared
from support.blender import import_store, render_rgb, reset_blend_file


@pytest.mark.gpu
@pytest.mark.parametrize("name", pictured.SCENES)
def test_matches_the_viewer_on_both_paths(scene, name, tmp_path):
    scene = reset_blend_file(pictured.SIZE)
    import_store(pictured.write_scene(name, tmp_path))
    # Noise matches only statistically, so the captures have none.
    scene.luxar.detector_noise_enabled = False
    for render_path in ("tiles", "sprites"):
        scene.luxar.render_path = render_path
        shared.assert_matches_reference(
            pictured.REFERENCE_IMAGE_DIRECTORY / f"{name}.png", render_rgb()
        )
