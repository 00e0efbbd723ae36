"""Small nodes of alternating kinds and modes share a batch, and match separate batches."""

from dataclasses import replace
from itertools import cycle, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.drawing import (
    KINDS,
    RASTER_PATHS,
    make_perspective_view,
    make_pixel_view,
    make_random_geometry,
    render_items,
)
from support.tunings import force_hardware_raster, override_profile, record_binned_batches

from luxar_blender.core import colormaps
from luxar_blender.core.geometry import Points, Texture
from luxar_blender.core.style import Style
from luxar_blender.render.inputs.frame import Cutter, DrawItem, Frame

pytestmark = pytest.mark.gpu

BLENDING = [
    ("additive", 0.2),
    ("normal", 1),
    ("luminous", 0.2),
    ("normal", 0.4),
    ("max", 0.9),
    ("volumetric", 0.5),
]
OPAQUE = [("opaque", 1)]


def make_shuffled_items(blend_settings, seed=0, count=25, kinds=("points", "capsules", "mesh")):
    """Return every combination of kind and blending, shuffled and ranked in that order."""
    pairs = [*product(kinds, blend_settings)] * -(-6 // len(blend_settings))
    return [
        DrawItem(
            geometry=make_random_geometry(kind, count, seed=seed + rank),
            style=Style(blending_mode=mode, opacity=opacity, layer_order=rank),
        )
        for rank, index in enumerate(np.random.default_rng(seed).permutation(len(pairs)).tolist())
        for kind, (mode, opacity) in [pairs[index]]
    ]


def assert_matches_separate_batches(items, view=None, **options):
    with force_hardware_raster():
        expected = render_items(items, view, **options | {"path": "sprites"})
    with record_binned_batches() as batches:
        actual = render_items(items, view, **options)
    assert 1 <= len(batches) <= 2 and (expected[..., :3].max(axis=2) > 0).sum() > 20
    # The paths may round a vertex differently, which assigns a pixel to another triangle.
    assert (np.abs(actual - expected).max(axis=2) > 0.02).sum() <= 3


@pytest.mark.parametrize("blend_settings", [BLENDING, OPAQUE], ids=["blending", "opaque"])
@settings(max_examples=6, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 99),
    eye=st.sampled_from([(1, 2, 8), (0.3, 0.2, 0.9)]),
)
def test_any_order_of_kinds_and_modes_matches_separate_batches(blend_settings, seed, eye):
    assert_matches_separate_batches(
        make_shuffled_items(blend_settings, seed, kinds=KINDS), make_perspective_view(eye=eye)
    )


@pytest.mark.parametrize(
    ("is_hardware", "path"), [*product([False], RASTER_PATHS), (True, "tiles")]
)
def test_dense_tiles_are_blended_in_segments(is_hardware, path):
    from luxar_blender.render.device import device_profile

    with override_profile(**vars(device_profile.DeviceProfile()) if is_hardware else {}):
        assert_matches_separate_batches(
            make_shuffled_items(BLENDING, count=600),
            make_perspective_view(eye=(3, 6, 40)),
            path=path,
        )


def test_additive_data_is_occluded_only_by_blender_objects():
    holdout = DrawItem(geometry=make_random_geometry("mesh", 30, seed=77), role="holdout")
    assert_matches_separate_batches([holdout, *make_shuffled_items(BLENDING)])


def test_cutters_and_colormaps_apply_per_node():
    sphere_cutter, items = Cutter(shape="sphere", matrix=np.eye(4)), make_shuffled_items(BLENDING)
    items[::2] = [replace(item, cutters=(sphere_cutter,)) for item in items[::2]]
    for index, item in enumerate(items[::3]):
        geometry = replace(item.geometry, scalars=item.geometry.positions[:, 0].copy())
        style = replace(item.style, colormap=colormaps.get_colormap_table("fire"))
        items[3 * index] = replace(item, geometry=geometry, style=style)
    assert_matches_separate_batches(items)


def test_textured_meshes_share_a_mixed_batch():
    items = make_shuffled_items(BLENDING)
    meshes = [index for index, item in enumerate(items) if hasattr(item.geometry, "faces")]
    for index in meshes[:4]:
        mesh, rng = items[index].geometry, np.random.default_rng(index)
        image = Texture(pixels=rng.uniform(0.6, 1, (3, 4, 4)).astype("f4"))
        textured_mesh = replace(mesh, uvs=mesh.positions[:, :2] / 4, texture=image)
        items[index] = replace(items[index], geometry=textured_mesh)
    assert_matches_separate_batches(items)


def test_coplanar_layers_pass_the_depth_test():
    flat = np.diag([6, 6, 0, 1.0])
    items = make_shuffled_items(BLENDING)
    assert_matches_separate_batches(
        [replace(item, matrix=flat, unit=6) for item in items], make_pixel_view()
    )


def test_draft_subsamples_each_node_by_its_mode(monkeypatch):
    from luxar_blender.render.batching import batches

    monkeypatch.setattr(batches, "_MIN_SUBSAMPLED_ELEMENTS", 10)
    assert_matches_separate_batches(make_shuffled_items(BLENDING), sample_fraction=0.25)


@pytest.mark.parametrize("blend_settings", [BLENDING, OPAQUE], ids=["blending", "opaque"])
def test_guides_are_independent_of_batching(blend_settings):
    from luxar_blender.render.device import textures
    from luxar_blender.render.raster.rasterizer import SceneRasterizer

    frame = Frame(items=tuple(make_shuffled_items(blend_settings)), view=make_perspective_view())
    with override_profile(max_mixed_elements=0):
        expected = textures.read_texture(
            SceneRasterizer().draw_guide_buffers(frame).position
        ).copy()
    guides = textures.read_texture(SceneRasterizer().draw_guide_buffers(frame).position)
    assert len(np.unique(expected[..., 3])) > 12
    assert (np.abs(guides - expected).max(axis=2) > 1e-3).sum() <= 3


@pytest.mark.parametrize("mode", ["additive", "normal"])
def test_many_splats_share_no_batch_with_a_few_lines(mode):
    style = Style(blending_mode=mode, opacity=0.5)
    sizes = {"capsules": 20, "splats": 500, "points": 30}
    items = [DrawItem(geometry=make_random_geometry(*size), style=style) for size in sizes.items()]
    with override_profile(max_shared_elements=100), record_binned_batches() as batches:
        actual = render_items(items, path="tiles")
    assert [batch.slot_count for batch in batches if batch.kind_defines["SPLATS"]] == [500]
    np.testing.assert_allclose(actual, render_items(items, path="tiles"), atol=1e-4)


def test_large_node_gets_a_separate_batch():
    from luxar_blender.render.inputs.mode import Mode

    counts = [5] * 6 + [500] + [5] * 4
    items = [
        DrawItem(
            geometry=Points(positions=np.zeros((count, 3), "f4")),
            style=Style(blending_mode=mode, layer_order=rank),
        )
        for rank, (count, mode) in enumerate(zip(counts, cycle(["normal", "max"])))
    ]
    with override_profile(max_mixed_elements=100), record_binned_batches() as batches:
        render_items(items, path="tiles")
    assert [batch.slot_count for batch in batches] == [30, 500, 5, 5, 5, 5]
    assert [batch.mode == Mode.MIXED for batch in batches] == [True] + [False] * 5
