"""Scene-independent invariants: the paths agree, and history and batching have no effect."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support.drawing import (
    KINDS,
    MODES,
    RASTER_PATHS,
    make_float32,
    make_perspective_view,
    make_random_geometry,
    render_items,
)
from support.tunings import force_hardware_raster, override_profile

from luxar_blender.core import colormaps
from luxar_blender.core.geometry import Geometry, Lines, Points, Surface
from luxar_blender.core.style import Style
from luxar_blender.errors import RenderError
from luxar_blender.render.inputs.frame import MAX_CUTTERS, Cutter, DrawItem, Frame
from luxar_blender.render.resources.gpu_context import get_gpu_context

pytestmark = pytest.mark.gpu

SOFT_KINDS = KINDS[:4]


def make_mixed_items(mode, count=200, **options):
    style = Style(blending_mode=mode, opacity=0.7)
    geometries = [
        make_random_geometry(kind, count, seed=i, **options) for i, kind in enumerate(SOFT_KINDS)
    ]
    return [DrawItem(geometry=geometry, style=style) for geometry in geometries]


def assert_images_close(a, b):
    assert a[..., :3].sum() > 1
    np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4)


def render_with_hardware_raster(*args):
    with force_hardware_raster():
        return render_items(*args, path="sprites")


@pytest.fixture
def rasterizer():
    from luxar_blender.render.raster.rasterizer import SceneRasterizer

    return SceneRasterizer()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("eye", [(1, 2, 8), (0.3, 0.2, 0.9)], ids=["outside", "inside"])
def test_paths_agree(mode, eye):
    wall = DrawItem(geometry=make_random_geometry("mesh", 20), style=Style(blending_mode="opaque"))
    items, view = [wall, *make_mixed_items(mode)], make_perspective_view(eye=eye)
    assert_images_close(
        render_items(items, view, path="tiles"), render_with_hardware_raster(items, view)
    )


@pytest.mark.parametrize("mode", ["additive", "normal", "opaque"])
def test_output_is_independent_of_device_profile(monkeypatch, mode):
    from luxar_blender.render.device import device_profile

    items = make_mixed_items(mode, 600)
    expected = render_with_hardware_raster(items)
    monkeypatch.setattr(
        device_profile,
        "get_current_profile",
        partial(device_profile.DeviceProfile, max_pairs_per_pass=3000),
    )
    assert_images_close(render_items(items, path="tiles"), expected)


@pytest.mark.parametrize("mode", ["additive", "opaque"])
def test_large_image_tiles_match_hardware_raster(mode):
    dense_splats = replace(
        make_random_geometry("splats", 5000), positions=np.zeros((5000, 3), "f4")
    )
    items = [
        DrawItem(geometry=g, style=Style(blending_mode=mode))
        for g in (dense_splats, make_random_geometry("splats"))
    ]
    view = make_perspective_view((1201, 901), (1, 2, 30))
    assert_images_close(
        render_items(items, view, path="tiles"), render_with_hardware_raster(items, view)
    )


@pytest.mark.parametrize("cpu_thread_count", [1, 3, 32])
@pytest.mark.parametrize("mode", ["additive", "opaque"])
def test_tile_output_is_independent_of_thread_count(mode, cpu_thread_count):
    from luxar_blender.render.device import device_profile

    style, tiling = (
        Style(blending_mode=mode, opacity=0.7),
        device_profile.TileConfig(
            (8, 8), (8, 4), device_profile.AtomicConfig(1), min_segment_length=32
        ),
    )
    items = [DrawItem(geometry=make_random_geometry("points", 3000), style=style)]
    expected = render_with_hardware_raster(items)
    with override_profile(cpu_thread_count=cpu_thread_count, tiling=tiling):
        assert_images_close(render_items(items, path="tiles"), expected)


@pytest.mark.parametrize("mode", ["additive", "normal"])
def test_tile_lists_grow_and_output_is_independent_of_previous_frame(rasterizer, mode):
    items, near = (
        tuple(make_mixed_items(mode, 3000, size=0.3)),
        make_perspective_view(eye=(0, 0, 4)),
    )
    render_items(
        items, make_perspective_view(eye=(0, 0, 90), target=(0, 0, 99)), rasterizer, path="tiles"
    )
    rasterizer.draw(Frame(items=items, view=near, path="tiles"), (0, 0, 0, 0))
    assert not rasterizer.check_capacity()
    expected = render_items(items, near, path="tiles")
    for _ in range(2):
        np.testing.assert_array_equal(render_items(items, near, rasterizer, path="tiles"), expected)


@pytest.mark.parametrize("path", RASTER_PATHS)
@pytest.mark.parametrize("mode", ["additive", "normal"])
def test_output_is_independent_of_page_size(monkeypatch, path, mode):
    from luxar_blender.render.resources import uploads

    expected = render_items(make_mixed_items(mode), path=path)
    monkeypatch.setattr(uploads, "MAX_BATCH_ELEMENTS", 70)
    assert_images_close(render_items(make_mixed_items(mode), path=path), expected)


@pytest.mark.parametrize(
    "change",
    [
        {"intensity": 2.0, "gamma": 1.5},
        {"opacity": 1.0},
        {"layer_order": -1},
        {"blending_mode": "volumetric"},
        {"colormap": colormaps.get_colormap_table("fire")},
    ],
    ids=lambda change: next(iter(change)),
)
def test_restyled_items_match_new_items(rasterizer, change):
    items = make_mixed_items("normal")
    before = render_items(items, rasterizer=rasterizer)
    items[1:] = [item.with_style(replace(item.style, **change)) for item in items[1:]]
    np.testing.assert_array_equal(
        after := render_items(items, rasterizer=rasterizer), render_items(items)
    )
    assert not np.array_equal(before, after)


@pytest.mark.parametrize("mode", ["additive", "max"])
def test_small_elements_match_with_and_without_atomics(mode):
    items, expected = (
        make_mixed_items(mode, size=0.01),
        render_items(make_mixed_items(mode, size=0.01), path="tiles"),
    )
    with override_profile(max_pixels_per_atomic_element=0):
        assert_images_close(render_items(items, path="tiles"), expected)


@pytest.mark.parametrize("path", RASTER_PATHS)
def test_split_nodes_match_merged_node(path):
    merged = make_random_geometry("points", 450)
    parts = [
        Points(
            positions=merged.positions[indices],
            radii=merged.radii[indices],
            colors=merged.colors[indices],
        )
        for indices in np.arange(450).reshape(150, 3)
    ]
    assert_images_close(
        *(
            render_items([DrawItem(geometry=g) for g in geometries], path=path)
            for geometries in ([merged], parts)
        )
    )


@pytest.mark.parametrize("path", RASTER_PATHS)
def test_a_region_is_a_crop(path):
    items = make_mixed_items("normal")
    cropped = render_items(items, make_perspective_view(region=(21, 13, 50, 40)), path=path)
    np.testing.assert_allclose(cropped, render_items(items, path=path)[13:53, 21:71], atol=2e-3)


@pytest.mark.parametrize("kind", ["points", "capsules", "splats", "mesh"])
@pytest.mark.parametrize("scale", [2.0**-30, 2.0**30])
def test_output_is_independent_of_unit_scale(kind, scale):
    """Powers of two scale exactly; rounding could move a vertex by 1/256 pixel."""
    geometry = make_random_geometry(kind)
    lengths = {"positions", "radii", "widths", "cholesky"} & vars(geometry).keys()
    scaled = replace(
        geometry, **{name: getattr(geometry, name) * make_float32(scale) for name in lengths}
    )
    style = Style(display_gain=1 / scale)  # a ray integral is in the store's units
    matrix = np.diag([1 / scale] * 3 + [1])
    scaled_item = DrawItem(geometry=scaled, style=style, matrix=matrix, unit=1 / scale)
    np.testing.assert_allclose(
        render_items([scaled_item]), render_items([DrawItem(geometry=geometry)]), atol=2e-3
    )


@pytest.mark.parametrize("mode", ["additive", "normal", "max"])
def test_subsampling_preserves_brightness(mode):
    items = [
        DrawItem(
            geometry=make_random_geometry("points", 40_000),
            style=Style(blending_mode=mode, opacity=0.02),
        )
    ]
    samples = [render_items(items, sample_fraction=0.25, seed=seed) for seed in range(8)]
    assert np.mean(samples, axis=0).sum() == pytest.approx(render_items(items).sum(), rel=0.03)
    assert not np.array_equal(*samples[:2])


@pytest.mark.parametrize("kind", ["points", "splats"])
def test_subsampling_preserves_opaque_coverage(kind):
    items = [
        DrawItem(
            geometry=make_random_geometry(kind, 10_000, 0.01), style=Style(blending_mode="opaque")
        )
    ]
    full, subsampled = (
        render_items(items, make_perspective_view((1600, 1200)), sample_fraction=fraction)
        for fraction in (1, 0.25)
    )
    assert np.mean(subsampled[..., 3] > 0) == pytest.approx(np.mean(full[..., 3] > 0), rel=0.1)


def test_style_and_camera_changes_cause_no_upload_or_compile(rasterizer):
    from luxar_blender.render.device.programs import get_program

    items = make_mixed_items("volumetric")
    render_items(items, rasterizer=rasterizer)
    before = get_gpu_context().upload_count, get_program.cache_info().misses
    style = replace(items[0].style, intensity=3, offset=-0.1, gamma=2, opacity=1, absorption=0)
    render_items(
        [replace(single_item, style=style) for single_item in items],
        make_perspective_view(eye=(2, 1, 7)),
        rasterizer,
    )
    assert (get_gpu_context().upload_count, get_program.cache_info().misses) == before


def test_unknown_geometry_type_raises_render_error():
    from luxar_blender.render.batching.draw_table import DrawTable

    class Voxels(Geometry):
        pass

    with pytest.raises(RenderError, match="geometry type Voxels"):
        DrawTable((DrawItem(geometry=Voxels(positions=np.zeros((1, 3), "f4"))),))


def test_empty_frames_and_nodes_show_the_background():
    empty = DrawItem(geometry=Points(positions=np.zeros((0, 3), "f4")))
    for items in ([], [empty]):
        assert (render_items(items, background=(0.25, 0.5, 1, 1)) == (0.25, 0.5, 1, 1)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_guides_identify_the_element_at_each_pixel(rasterizer, kind):
    from luxar_blender.render.device import integers, textures

    geometry = make_random_geometry(kind, 60, size=0.05)
    items = (
        DrawItem(geometry=Points(positions=np.zeros((0, 3), "f4"))),
        DrawItem(geometry=geometry),
    )
    guides = rasterizer.draw_guide_buffers(Frame(items=items, view=make_perspective_view()))
    position, normal = textures.read_texture(guides.position), textures.read_texture(guides.normal)
    hit = position[..., 3] > 0
    assert hit.sum() > 20 and (position[hit, 3] == 2).all()
    np.testing.assert_allclose(np.linalg.norm(normal[hit, :3], axis=1), 1, atol=1e-4)
    element_indices = integers.decode_index(normal[hit, 3])
    corners = getattr(geometry, "faces", getattr(geometry, "segments", np.arange(60)[:, None]))
    vertices = geometry.positions[corners[element_indices]]
    assert (position[hit, :3] > vertices.min(axis=1) - 0.5).all()
    assert (position[hit, :3] < vertices.max(axis=1) + 0.5).all()


@pytest.mark.parametrize("flip", [1, -1], ids=["plain", "mirrored"])
@pytest.mark.parametrize("surface", [Surface(), Surface(shading="flat", cull_back_faces=True)])
def test_compute_raster_matches_hardware_raster(monkeypatch, flip, surface):
    from luxar_blender.render.device import device_profile
    from luxar_blender.render.raster import compute_meshes

    drawn, draw = [], compute_meshes.try_draw_mesh
    monkeypatch.setattr(
        compute_meshes, "try_draw_mesh", lambda *a: drawn.append(draw(*a)) or drawn[-1]
    )
    monkeypatch.setattr(
        device_profile,
        "get_current_profile",
        partial(replace, device_profile.get_current_profile(), min_compute_triangles=100),
    )
    mesh = make_random_geometry("mesh")
    mesh = replace(mesh, colors=mesh.colors[:, :3], surface=surface)
    opaque = Style(blending_mode="opaque")
    items = [
        DrawItem(geometry=make_random_geometry("mesh", 20, seed=1), style=opaque),
        DrawItem(geometry=mesh, style=opaque, matrix=np.diag([flip, 1, 1, 1.0])),
        DrawItem(geometry=make_random_geometry("mesh", 20, seed=2), style=opaque),
        DrawItem(geometry=make_random_geometry("points"), style=Style(blending_mode="luminous")),
    ]
    for eye in ((1, 2, 11), (0, 0, 1)):
        view = make_perspective_view(eye=eye)
        error = np.abs(
            render_items(items, view, path="tiles") - render_with_hardware_raster(items, view)
        )
        # The paths may round a vertex differently, which assigns a pixel to another triangle.
        assert (error.max(axis=2) > 0.02).sum() <= 3
    assert drawn == [True, False]


@pytest.mark.parametrize("cutter_count", [0, MAX_CUTTERS])
def test_dense_tile_of_most_expensive_elements_is_fully_blended(cutter_count):
    count, cutter_matrix = 3070, np.eye(4)  # so that a tile's list is almost two segments long
    cutter_matrix[2, 3] = 50
    ends = np.tile(make_float32((-1, 0, 0), (1, 0, 0)), (count, 1))
    lines = Lines(
        positions=ends,
        segments=np.arange(2 * count, dtype="u4").reshape(-1, 2),
        widths=make_float32(0.4),
    )
    cutters = tuple(Cutter(shape="plane", matrix=cutter_matrix) for _ in range(cutter_count))
    drawn = render_items([DrawItem(geometry=lines, cutters=cutters)], path="tiles")
    single_image = render_items(
        [DrawItem(geometry=replace(lines, segments=lines.segments[:1]))], path="tiles"
    )
    assert drawn.max() == pytest.approx(count, rel=0.01)
    assert_images_close(drawn / count, single_image)


@pytest.mark.parametrize("mode", ["normal", "opaque"])
def test_flat_data_keeps_its_stored_order_under_inexact_right_angles(mode):
    style, rotation = Style(blending_mode=mode), np.eye(4)
    rotation[1:3, 1:3] = [[7.5e-8, -1], [1, 7.5e-8]]
    flat = [make_random_geometry("points", size=0.2, seed=seed) for seed in range(2)]
    flat = [
        replace(geometry, positions=geometry.positions * make_float32(1, 1, 0)) for geometry in flat
    ]
    view = make_perspective_view(eye=(0, 0, 8), near=7.9, far=8.1)
    expected = render_items([DrawItem(geometry=geometry, style=style) for geometry in flat], view)
    view = replace(view, world_to_view=view.world_to_view @ rotation.round().T)
    assert_images_close(
        render_items(
            [DrawItem(geometry=geometry, style=style, matrix=rotation) for geometry in flat], view
        ),
        expected,
    )


@pytest.mark.parametrize("kind", KINDS)
def test_single_row_attribute_is_broadcast(kind):
    geometry = make_random_geometry(kind)
    names = {"colors", "radii", "widths", "amplitudes", "cholesky", "normals"} & vars(
        geometry
    ).keys()
    single = {name: getattr(geometry, name)[:1] for name in names}
    repeated = {name: row.repeat(len(geometry.positions), axis=0) for name, row in single.items()}
    assert_images_close(
        *(
            render_items([DrawItem(geometry=replace(geometry, **attributes))])
            for attributes in (single, repeated)
        )
    )


def test_guides_with_high_overdraw_are_split_into_draw_calls(monkeypatch, rasterizer):
    from luxar_blender.render.device import textures
    from luxar_blender.render.raster.target import GuideTarget

    frame = Frame(items=tuple(make_mixed_items("normal", size=0.5)), view=make_perspective_view())
    expected = textures.read_texture(rasterizer.draw_guide_buffers(frame).position).copy()
    draw_calls, rasterise = [], GuideTarget.rasterise
    monkeypatch.setattr(GuideTarget, "rasterise", lambda *a: draw_calls.append(rasterise(*a)))
    with override_profile(max_fragments_per_draw=20_000):
        np.testing.assert_array_equal(
            textures.read_texture(rasterizer.draw_guide_buffers(frame).position), expected
        )
    assert len(draw_calls) > 8


@pytest.mark.parametrize("mode", ["additive", "max", "normal", "opaque"])
@pytest.mark.parametrize("limit", ["max_sprite_count", "max_sprite_pixels"])
def test_metal_blends_large_batches_from_tile_lists_without_atomics(monkeypatch, mode, limit):
    from luxar_blender.render.device import device_profile
    from luxar_blender.render.device.programs import Program

    items, programs, get_binders = make_mixed_items(mode), [], Program.get_binders
    expected = render_with_hardware_raster(items)
    monkeypatch.setattr(
        device_profile,
        "get_current_profile",
        lambda: replace(device_profile.METAL_PROFILE, **{limit: 500}),
    )
    monkeypatch.setattr(Program, "get_binders", lambda *a: programs.append(a[0]) or get_binders(*a))
    assert_images_close(render_items(items), expected)
    names = {Path(program.name).stem for program in programs}
    assert "blend_tiles" in names and not names & {"sprites", "radix_cooperative", "resolve"}
    for program in programs:
        assert not any(program.defines.get(name) for name in ("MAX_ATOMIC_AREA", "STAGED"))
        assert program.defines.get("SCAN_LANES", 1) == 1


def test_tile_passes_do_not_exceed_pair_limit(monkeypatch):
    from luxar_blender.render.device import device_profile
    from luxar_blender.render.raster.tile_lists import TileListPasses

    pair_counts, draw = [], TileListPasses.draw_pairs
    monkeypatch.setattr(
        device_profile,
        "get_current_profile",
        partial(device_profile.DeviceProfile, max_pairs_per_pass=300),
    )
    monkeypatch.setattr(
        TileListPasses, "draw_pairs", lambda *a: (pair_counts.append(len(a[-1])), draw(*a))
    )
    render_items(make_mixed_items("normal", size=0.5), path="tiles")
    assert len(pair_counts) > 1 and max(pair_counts) == 300
