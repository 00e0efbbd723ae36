"""Splat captures against a numpy implementation of the 3DGS reference rasteriser."""

from dataclasses import replace

import numpy as np
import pytest
from support import captures
from support.captures import compute_psnr, make_gaussians, rasterise_reference
from support.drawing import RASTER_PATHS, make_perspective_view, make_random_geometry, render_items

from luxar_blender.core.srgb import linear_to_srgb, srgb_to_linear
from luxar_blender.core.style import Style
from luxar_blender.render.inputs.frame import DrawItem
from luxar_blender.render.resources.gpu_context import get_gpu_context
from luxar_blender.store.captures import ply

pytestmark = pytest.mark.gpu

NORMAL = Style(blending_mode="normal")
EYES = ((1, 2, 5), (-5, -1, 1), (0.3, -1.5, -1.9))
"""The last is among the splats."""


@pytest.fixture
def load_item(tmp_path):
    def load(gaussians, comments=(), **options):
        columns = captures.get_ply_columns(gaussians)
        source = ply.open_file(
            captures.write_ply(tmp_path / "a.ply", columns, extra_lines=comments)
        )
        return DrawItem(geometry=source.read(source.nodes["splats"]), style=NORMAL, **options)

    return load


def make_view(eye=EYES[0], **options):
    return make_perspective_view((64, 48), eye, near=0.2, **options)


def render_encoded(items, view, **options):
    return linear_to_srgb(render_items(items, view, **options)[..., :3])


@pytest.mark.parametrize("path", RASTER_PATHS)
def test_degree_3_matches_the_reference_from_three_sides(load_item, path):
    item = load_item(gaussians := make_gaussians())
    for view in map(make_view, EYES):
        actual = render_encoded([item], view, path=path)
        assert compute_psnr(rasterise_reference(gaussians, view), actual) >= 55
    degree_2 = gaussians._replace(coefficients=gaussians.coefficients[:, :9])
    assert compute_psnr(rasterise_reference(degree_2, view), actual) < 25


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_lower_degrees_blend_over_an_encoded_background(load_item, degree):
    gaussians, view, background = make_gaussians(101, degree), make_view(), np.array([1, 0.5, 0.2])
    actual = render_encoded(
        [load_item(gaussians)], view, background=(*srgb_to_linear(background), 1)
    )
    assert compute_psnr(rasterise_reference(gaussians, view, background), actual) >= 55


def test_antialiased_capture_compensates_for_the_dilation(load_item):
    gaussians, view = make_gaussians(size=0.04), make_view()
    actual = render_encoded([load_item(gaussians, ["comment SplatRenderMode: mip"])], view)
    assert compute_psnr(rasterise_reference(gaussians, view, is_antialiased=True), actual) >= 55
    assert compute_psnr(rasterise_reference(gaussians, view), actual) < 25


def test_harmonics_turn_with_the_object(load_item):
    gaussians, view = make_gaussians(), make_view()
    pose = make_view((3, -1, 2)).world_to_view
    moved = replace(view, world_to_view=view.world_to_view @ np.linalg.inv(pose))
    actual = render_encoded([load_item(gaussians, matrix=pose)], moved)
    assert compute_psnr(rasterise_reference(gaussians, view), actual) >= 55


def test_two_captures_with_a_distant_splat_share_one_depth_order(load_item):
    gaussians, view = make_gaussians(), make_view()
    gaussians.positions[0] = -1e7
    items = [load_item(gaussians.select(np.s_[start::2])) for start in range(2)]
    for exact_order in (False, True):
        actual = render_encoded(items, view, exact_order=exact_order)
        assert compute_psnr(rasterise_reference(gaussians, view), actual) >= 55


def test_region_equals_that_part_of_the_image(load_item):
    item = load_item(make_gaussians())
    region = render_items([item], make_view(EYES[2], region=(30, 9, 20, 30)))
    np.testing.assert_allclose(
        region, render_items([item], make_view(EYES[2]))[9:39, 30:50], atol=5e-3
    )


def test_look_applies_to_linear_colours(load_item):
    view = make_view()
    gaussians = make_gaussians(2, size=0.5).select([1])._replace(opacities=np.ones(1))
    item = load_item(gaussians._replace(positions=np.zeros((1, 3))))
    plain = render_items([item], view)[24, 32]
    halved = render_items([item.with_style(replace(NORMAL, intensity=0.5))], view)[24, 32]
    assert plain[:3].max() > 0.05
    np.testing.assert_allclose(halved, plain * [0.5, 0.5, 0.5, 1], atol=0.005)


def test_other_nodes_keep_their_light_beside_a_capture(load_item):
    gaussians, view = make_gaussians(20, size=0.03), make_view()
    capture, points = load_item(gaussians), DrawItem(geometry=make_random_geometry("points"))
    is_uncovered = render_items([capture], view)[..., 3] == 0
    expected = render_items([points], view)[is_uncovered]
    assert expected.max() > 1
    actual = render_items([points, capture], view)[is_uncovered]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-7)


def test_streamed_slabs_give_the_same_picture(load_item, monkeypatch):
    from luxar_blender.render.resources.gpu_context import get_gpu_context

    items, view = [load_item(make_gaussians(300, seed=seed)) for seed in range(2)], make_view()
    expected = render_items(items, view)
    monkeypatch.setattr(get_gpu_context(), "budget_bytes", 50_000)
    np.testing.assert_allclose(render_items(items, view), expected, atol=1e-3)


def test_streamed_capture_keeps_large_splats_centred_out_of_view(load_item, monkeypatch):
    gaussians, view = make_gaussians(40, size=4), make_view((0, 0, 5))
    item = load_item(gaussians._replace(positions=gaussians.positions / 10 + (12, 0, 0)))
    expected = render_items([item], view)
    assert expected[..., :3].max() > 0.1
    monkeypatch.setattr(get_gpu_context(), "budget_bytes", 10_000)
    np.testing.assert_allclose(render_items([item], view), expected, atol=1e-3)
