"""Blender's objects under the Luxar engine."""

import bpy
import numpy as np
import pytest
from support import movies, stores
from support.blender import get_depsgraph, render_rgb

from luxar_blender.blender.mixing import failure
from luxar_blender.blender.rendering.final import FinalRenderer
from luxar_blender.blender.tools.cutting import add_region_cutter
from luxar_blender.core import srgb

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def dots_store(tmp_path_factory):
    return movies.write_three_dots(tmp_path_factory.mktemp("stores"))


@pytest.fixture
def dots_scene(scene, dots_store):
    movies.import_with_top_camera(scene, dots_store)
    return scene


def add_label():
    """Add a white L whose stem covers the pixel (36, 20)."""
    bpy.ops.object.text_add(location=(-1.55, -1, 0), rotation=(0, 0, 0.05))
    label, material = bpy.context.object, bpy.data.materials.new("White")
    label.data.body, label.data.size, label.data.offset = "L", 3, 0.02
    material.node_tree.nodes["Principled BSDF"].inputs["Emission Strength"].default_value = 5
    label.data.materials.append(material)


@pytest.mark.parametrize(("exposure", "tone_mapping"), [(-8, "None"), (0, "AgX"), (4, "AgX")])
def test_emissive_label_is_white_and_antialiased(dots_scene, exposure, tone_mapping):
    add_label()
    dots_scene.luxar.exposure, dots_scene.luxar.tone_mapping = exposure, tone_mapping
    label = render_rgb()[:, :28]
    assert (label == 255).all(axis=2).sum() > 150
    assert ((label[..., 1] > 60) & (label[..., 1] < 240)).sum() > 30


@pytest.mark.parametrize("background", [0.0, 0.5])
def test_edge_pixels_mix_the_solid_and_the_background_by_coverage(dots_scene, background):
    dots_scene.luxar.background_color = (background,) * 3
    dots_scene.luxar.exposure = -1
    movies.add_cube((0, -0.8, -0.5), color=(0, 1, 0)).rotation_euler.z = 0.3
    pixels = srgb.srgb_to_linear(render_rgb() / 255)
    coverage = (pixels[..., 1] - background / 2) / (1 - background / 2)
    assert coverage.sum() == pytest.approx((96 * 50 / 36 / 5) ** 2, rel=0.03)
    assert np.abs(pixels[..., 2] - (1 - coverage) * background / 2).max() < 0.01


@pytest.mark.parametrize("has_motion_blur", [False, True])
def test_data_in_front_of_a_solid_keeps_its_exposure(dots_scene, has_motion_blur):
    dots_scene.luxar.exposure = -4
    dots_scene.render.use_motion_blur, dots_scene.luxar.camera_samples = has_motion_blur, 2
    expected = render_rgb()[movies.FRONT_PIXEL]
    movies.add_cube(size=1.2, color=(0, 0, 1))
    result = FinalRenderer().render(get_depsgraph())
    pixels, hdr = result.read_uint8(), result.read_hdr()[::-1]
    assert 50 < expected[0] < 250
    assert pixels[movies.FRONT_PIXEL][0] == pytest.approx(expected[0], abs=1)
    assert tuple(pixels[movies.BEHIND_PIXEL]) == (0, 0, 255, 255)
    assert hdr[movies.BEHIND_PIXEL] == pytest.approx((0, 0, 1, 1), abs=1e-4)


def test_volume_object_fails_a_final_render_but_not_a_preview(dots_scene, tmp_path):
    bpy.ops.object.volume_add()
    smoke = bpy.context.object
    smoke.name, dots_scene.render.filepath = "Smoke", str(tmp_path / "a.png")
    with pytest.raises(RuntimeError, match=r"'Smoke'.*EEVEE or Cycles"):
        bpy.ops.render.render(write_still=True)
    assert not (tmp_path / "a.png").exists()
    assert bpy.ops.luxar.render_preview() == {"FINISHED"}
    smoke.hide_render = True
    assert movies.render_still(dots_scene, tmp_path)[movies.SIDE_PIXEL][0] == 255


@pytest.mark.parametrize("cause", ["under Workbench", "without a local material"])
def test_physical_mesh_that_cannot_be_cut_fails_the_render(scene, tmp_path, cause):
    with stores.compile_store(tmp_path / "a.luxar.zarr") as store:
        stores.add_random_node(store, "mesh", material="physical")
    root = movies.import_with_top_camera(scene, tmp_path / "a.luxar.zarr")
    movies.set_engine(scene, "BLENDER_WORKBENCH" if "Workbench" in cause else "CYCLES")
    if "material" in cause:
        library = str(tmp_path / "library.blend")
        bpy.data.libraries.write(library, {bpy.data.materials.new("Linked")})
        with bpy.data.libraries.load(library, link=True) as (_, linked):
            linked.materials = ["Linked"]
        scene.objects["mesh"].data.materials[0] = linked.materials[0]
    add_region_cutter(scene, root, "x>0")
    scene.render.filepath = str(tmp_path / "a.png")
    bpy.ops.render.render(write_still=True)
    assert f"'mesh' {cause}" in failure.cause and not (tmp_path / "a.png").exists()


def test_shaded_solid_follows_the_exposure_and_hides_an_emissive_one(dots_scene):
    movies.add_cube(size=1.2, color=(0, 0, 1))
    bpy.ops.mesh.primitive_plane_add(size=0.2, location=(0, -0.3, 2))
    images = []
    for dots_scene.luxar.exposure in (0, -1):
        images.append(srgb.srgb_to_linear(render_rgb() / 255))
    bright, dim = (image[49, 48] for image in images)
    assert bright.min() > 0.3 and dim == pytest.approx(bright / 2, abs=0.01)
    assert tuple(images[1][movies.BEHIND_PIXEL]) == (0, 0, 1)
