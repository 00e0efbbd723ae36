"""Tile-binned meshes, as on data-centre GPUs, compared with the hardware rasteriser."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.drawing import (
    make_float32,
    make_perspective_view,
    make_pixel_view,
    make_random_geometry,
    render_items,
)
from support.tunings import force_binned_meshes, override_profile

from luxar_blender.core import colormaps
from luxar_blender.core.geometry import Mesh, Surface, Texture
from luxar_blender.core.style import Style
from luxar_blender.render.inputs.frame import MAX_CUTTERS, Cutter, DrawItem, Frame

pytestmark = pytest.mark.gpu

MIRROR = np.diag([-1, 1, 1, 1.0])


def make_mesh_variants(mode, opacity=0.8):
    """Return meshes that cover all variants of the mesh shader."""
    style = Style(blending_mode=mode, opacity=opacity, gamma=1.3)
    plain, flat, unlit, mapped = (make_random_geometry("mesh", 80, seed=seed) for seed in range(4))
    flat = replace(flat, surface=Surface(shading="flat", cull_back_faces=True))
    return [
        DrawItem(geometry=plain, style=style),
        DrawItem(geometry=flat, style=style, matrix=MIRROR),
        DrawItem(geometry=replace(unlit, surface=Surface(shading="none")), style=style),
        DrawItem(
            geometry=replace(mapped, scalars=mapped.positions[:, 0].copy()),
            style=replace(style, colormap=colormaps.get_colormap_table("fire")),
            matrix=MIRROR,
        ),
    ]


def assert_matches_hardware_raster(items, view=None, **options):
    with override_profile(binned_mesh_modes=()):
        expected = render_items(items, view, **options)
    with force_binned_meshes() as batches:
        binned = render_items(items, view, **options)
    assert batches and (expected[..., :3].max(axis=2) > 0).sum() > 50
    # The paths may round a vertex differently, which assigns a pixel to another triangle.
    assert (np.abs(binned - expected).max(axis=2) > 0.02).sum() <= 3


@pytest.mark.parametrize("mode", ["additive", "max", "normal", "opaque"])
@pytest.mark.parametrize("eye", [(1, 2, 8), (0.3, 0.2, 0.9)], ids=["outside", "inside"])
def test_every_mode_matches_hardware_raster(mode, eye):
    assert_matches_hardware_raster(
        make_mesh_variants(mode),
        make_perspective_view(eye=eye),
        path="sprites" if mode == "opaque" else "tiles",
    )


def test_solid_normal_meshes_write_depth():
    cloud = DrawItem(
        geometry=make_random_geometry("points"),
        style=Style(blending_mode="luminous", layer_order=1),
    )
    assert_matches_hardware_raster(
        [*make_mesh_variants("normal", opacity=1), cloud], path="sprites"
    )


def test_cutters_regions_and_jitter_match_hardware_raster():
    sphere_cutter = Cutter(shape="sphere", matrix=np.eye(4))
    items = [replace(item, cutters=(sphere_cutter,)) for item in make_mesh_variants("normal")]
    assert_matches_hardware_raster(items, edge_offset=(0.25, -0.375))
    with force_binned_meshes():
        cropped = render_items(items, make_perspective_view(region=(21, 13, 50, 40)))
        np.testing.assert_allclose(cropped, render_items(items)[13:53, 21:71], atol=2e-3)


def test_each_textured_mesh_has_its_own_image():
    items = []
    for seed, item in enumerate(make_mesh_variants("opaque", opacity=1)[:3]):
        pixels = np.random.default_rng(seed).uniform(0.6, 1, (4, 4, 4)).astype("f4")
        mesh = item.geometry
        textured_mesh = replace(mesh, uvs=mesh.positions[:, :2] / 4, texture=Texture(pixels=pixels))
        items.append(replace(item, geometry=textured_mesh, style=Style(blending_mode="opaque")))
    assert_matches_hardware_raster(items)


@pytest.mark.parametrize("mode", ["additive", "normal"])
def test_output_is_independent_of_page_size(monkeypatch, mode):
    from luxar_blender.render.resources import uploads

    with override_profile(binned_mesh_modes=()):
        expected = render_items(make_mesh_variants(mode))
        monkeypatch.setattr(uploads, "MAX_BATCH_ELEMENTS", 50)
        np.testing.assert_array_equal(render_items(make_mesh_variants(mode)), expected)
    assert_matches_hardware_raster(make_mesh_variants(mode))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    cell=st.sampled_from([0.5, 1, 3, 40, 5000, 1e6]),
    jitter=st.sampled_from([0, 0.2]),
    seed=st.integers(0, 99),
)
def test_grid_mesh_covers_each_pixel_exactly_once(cell, jitter, seed):
    """Without jitter, many edges and corners lie exactly on the centres of pixels."""
    side = 2 * int(20 / cell) + 5
    grid = np.stack(np.mgrid[:side, :side], -1).reshape(-1, 2) - side // 2
    corners = cell * (grid + np.random.default_rng(seed).uniform(-jitter, jitter, grid.shape))
    a = np.arange(side * side, dtype="u4").reshape(side, side)[:-1, :-1].ravel()
    grid_mesh = Mesh(
        positions=np.pad(corners, ((0, 0), (0, 1))).astype("f4"),
        faces=np.stack([a, a + 1, a + side, a + side, a + 1, a + side + 1], 1).reshape(-1, 3),
        surface=Surface(shading="none"),
    )
    with force_binned_meshes():
        image = render_items(
            [DrawItem(geometry=grid_mesh, style=Style(blending_mode="additive"))], make_pixel_view()
        )
    np.testing.assert_allclose(image[..., :3], 1, atol=1e-4)


@pytest.mark.parametrize("path", ["tiles", "sprites"])
@pytest.mark.parametrize("textured", [False, True])
def test_last_triangle_of_deep_stack_is_blended(path, textured):
    """llvmpipe silently ends loops after 65535 iterations; filtering takes dozens per pixel."""
    count = 2000
    corners = np.tile(make_float32((-200, -200, 0), (200, -200, 0), (0, 200, 0)), (count, 1))
    pixels = np.ones((256, 256, 4), "f4")
    stack = Mesh(
        positions=corners,
        faces=np.arange(3 * count, dtype="u4").reshape(-1, 3),
        colors=np.repeat(make_float32((1, 1, 1, 0.25), (1, 1, 1, 1)), [3 * count - 3, 3], axis=0),
        uvs=corners[:, :2] * make_float32(0.9, 0.1) if textured else None,
        texture=Texture(pixels=pixels) if textured else None,
        surface=Surface(shading="none"),
    )
    item = DrawItem(geometry=stack, style=Style(blending_mode="max"))
    np.testing.assert_allclose(
        render_items([item], make_pixel_view(), path=path)[..., :3], 1, atol=1e-3
    )


def test_stack_with_maximum_loop_count_is_fully_blended():
    """Each fragment evaluates every cutter, a coarse mip level and every tap."""
    count = 253  # so that a tile's list is almost two segments long
    corners = np.tile(make_float32((-200, -200, 0), (200, -200, 0), (0, 200, 0)), (count, 1))
    stack = Mesh(
        positions=corners,
        faces=np.arange(3 * count, dtype="u4").reshape(-1, 3),
        colors=np.repeat(make_float32((1, 1, 1, 0.25), (1, 1, 1, 1)), [3 * count - 3, 3], axis=0),
        uvs=corners[:, :2] * make_float32(3, 0.01),
        texture=Texture(pixels=np.ones((2, 8192, 4), "f4")),
        surface=Surface(shading="none"),
    )
    matrices = [np.diag([100 + size] * 3 + [1.0]) for size in range(MAX_CUTTERS)]
    cutters = tuple(Cutter(shape="sphere", matrix=matrix, keep_inside=True) for matrix in matrices)
    item = DrawItem(geometry=stack, style=Style(blending_mode="max"), cutters=cutters)
    image = render_items([item], make_pixel_view((81, 81)), path="sprites")
    np.testing.assert_allclose(image[..., :3], 1, atol=1e-3)


def test_mesh_crossing_near_plane_matches_hardware_raster():
    floor = Mesh(
        positions=make_float32((-50, 0, -50), (50, 0, -50), (50, 0, 50), (-50, 0, 50)),
        faces=np.uint32([[0, 1, 2], [0, 2, 3]]),
        colors=make_float32((1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)),
    )
    assert_matches_hardware_raster(
        [DrawItem(geometry=floor, style=Style(blending_mode="additive"))]
    )


def test_binned_meshes_give_identical_guides():
    from luxar_blender.render.device import textures
    from luxar_blender.render.raster.rasterizer import SceneRasterizer

    frame = Frame(items=tuple(make_mesh_variants("normal")), view=make_perspective_view())
    expected = textures.read_texture(SceneRasterizer().draw_guide_buffers(frame).position).copy()
    with force_binned_meshes():
        np.testing.assert_array_equal(
            textures.read_texture(SceneRasterizer().draw_guide_buffers(frame).position), expected
        )
    assert len(np.unique(expected[..., 3])) == 5


@pytest.mark.parametrize("name", ["NVIDIA H200/PCIe/SSE2", "NVIDIA H100 80GB HBM3", "NVIDIA GH200"])
def test_data_centre_gpus_are_detected_by_name(name):
    from luxar_blender.render.device.device_profile import DATA_CENTRE_NAMES

    assert DATA_CENTRE_NAMES.search(name)
    assert not DATA_CENTRE_NAMES.search("NVIDIA GeForce RTX 4090, NVIDIA RTX A4000, NVIDIA L40S")
