"""Atlas textures render like separate textures, and each is uploaded once."""

from dataclasses import replace

import numpy as np
import pytest
from support.drawing import make_random_geometry, render_items
from support.tunings import force_binned_meshes, force_hardware_raster

from luxar_blender.core.geometry import Texture
from luxar_blender.core.style import Style
from luxar_blender.render.inputs.frame import DrawItem

pytestmark = pytest.mark.gpu

SIZES = [(1, 1), (7, 33), (64, 64), (150, 130), (5, 2), (40, 3)]


def make_textured_item(index):
    rng, mesh = np.random.default_rng(index), make_random_geometry("mesh", 30, seed=index)
    image = Texture(
        pixels=rng.uniform(0.2, 1, (*SIZES[index], 4)).astype("f4"),
        srgb=index % 2 == 0,
        nearest=index == 4,
        repeat=(index % 3 > 0, index % 3 > 1),
    )
    geometry = replace(mesh, uvs=mesh.positions[:, :2].copy(), texture=image)
    return DrawItem(geometry=geometry, style=Style(blending_mode="additive"))


@pytest.mark.parametrize("atlas_capacity", [1 << 25, 10_000], ids=["all", "some"])
@pytest.mark.parametrize("raster_context", [force_hardware_raster, force_binned_meshes])
def test_atlas_matches_separate_textures(monkeypatch, raster_context, atlas_capacity):
    from luxar_blender.render.batching import draw_table
    from luxar_blender.render.resources import mesh_textures

    monkeypatch.setattr(mesh_textures, "_ATLAS_CAPACITY", atlas_capacity)
    items = [make_textured_item(index) for index in range(len(SIZES))]
    is_in_atlas = (
        draw_table.DrawTable(tuple(items)).mesh_textures.array_ids == mesh_textures.IN_ATLAS
    )
    assert is_in_atlas.sum() == (3 if atlas_capacity == 10_000 else 6)
    with raster_context():
        np.testing.assert_allclose(
            render_items(items), sum(render_items([item]) for item in items), atol=1e-4
        )


def test_new_slice_or_atlas_does_not_upload_textures_again(monkeypatch):
    from luxar_blender.render.raster.rasterizer import SceneRasterizer
    from luxar_blender.render.resources import mesh_textures

    items, rasterizer = [make_textured_item(index) for index in range(5)], SceneRasterizer()
    render_items(items, rasterizer=rasterizer)
    monkeypatch.setattr(mesh_textures, "_upload_image", lambda image: pytest.fail("uploaded again"))
    next_slice = [replace(item, geometry=replace(item.geometry)) for item in items[1:]]
    np.testing.assert_array_equal(
        render_items(next_slice, rasterizer=rasterizer), render_items(items[1:])
    )
