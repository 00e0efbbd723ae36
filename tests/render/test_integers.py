"""Integers reach the GPU and return unchanged, even if it alters NaNs and denormals."""

from dataclasses import replace

import numpy as np
import pytest
from support.drawing import make_perspective_view, make_random_geometry, render_items
from support.integers import emulate_lossy_floats, read_integers, upload_integers

from luxar_blender.render.device import integers
from luxar_blender.render.inputs.frame import DrawItem, Frame

pytestmark = pytest.mark.gpu

NAN_REPLACEMENTS = (float("nan"), 0.0)


@pytest.mark.parametrize("word_count", [1, 2, 4])
def test_any_words_survive_an_upload(word_count):
    from luxar_blender.render.device import textures

    values = np.random.default_rng(0).integers(0, 1 << 32, (4000, word_count), "u4")
    values[:5] = np.array([0, 1, 0x7F800000, 0x7FC00001, 0xFFFFFFFF])[:, None]
    values[:, -1] %= integers.LAST_WORD_LIMIT
    exponents = integers.encode_integers(values.copy()).view("u4") >> 23 & 0xFF
    assert exponents.min() >= 64 and exponents.max() <= 191
    target = textures.create_texture((len(values), 1), "RGBA32UI")
    with emulate_lossy_floats(0.0):
        upload_integers(target, values, word_count)
    np.testing.assert_array_equal(read_integers(target, len(values))[:, :word_count], values)


def test_unencoded_integers_are_rejected():
    from luxar_blender.render.device import textures

    with pytest.raises(ValueError, match="last word"):
        integers.encode_integers(np.full((1, 4), 255, "u1"))
    with pytest.raises(TypeError, match="encode_integers"):
        textures.create_texture((1, 1), "R32F", np.ones(1, "u4"))
    with pytest.raises(TypeError, match="decode_index"):
        textures.read_texture(textures.create_texture((1, 1), "R32F"), "u4")


@pytest.mark.parametrize("kind", ["points", "ribbons", "mesh"])
def test_lossy_floats_change_neither_image_nor_picks(kind):
    from luxar_blender.render.device import textures
    from luxar_blender.render.raster.rasterizer import SceneRasterizer

    def render_and_pick(colors):
        items = tuple(
            DrawItem(geometry=replace(make_random_geometry(kind, 60, seed=seed), colors=values))
            for seed, values in enumerate((colors[:, :3], colors))
        )
        frame = Frame(items=items, view=make_perspective_view())
        normals = textures.read_texture(SceneRasterizer().draw_guide_buffers(frame).normal)
        return render_items(items, path="sprites"), integers.decode_index(normals[..., 3])

    colors = np.random.default_rng(0).choice(np.array([0, 64, 127, 128, 255], "u1"), (60, 4))
    expected_image, expected_indices = render_and_pick(colors)
    assert len(np.unique(expected_indices)) > 10
    np.testing.assert_allclose(
        expected_image, render_and_pick(colors / np.float32(255))[0], 1e-4, 1e-5
    )
    for nan_replacement in NAN_REPLACEMENTS:
        with emulate_lossy_floats(nan_replacement):
            image, indices = render_and_pick(colors)
        np.testing.assert_array_equal(image, expected_image)
        np.testing.assert_array_equal(indices, expected_indices)
