"""Single elements and simple stacks, compared with analytic results."""

import math

import numpy as np
import pytest
from support.drawing import RASTER_PATHS, make_float32, make_pixel_view, render_items

from luxar_blender.core.geometry import Lines, Mesh, Points, Splats, Surface
from luxar_blender.core.style import Style
from luxar_blender.render.inputs.frame import Cutter, DrawItem

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("path", RASTER_PATHS)]

CENTER_PIXEL = 16, 16
SOFT_KINDS = ("points", "lines", "splats")


def make_element(kind, color=(1, 1, 1), z=0.0):
    """Return an element of weight 1 at the image centre. For a splat, 1 is its peak value."""
    common = {"colors": make_float32(color)}
    if kind == "points":
        return Points(positions=make_float32((0, 0, z)), radii=make_float32(4), **common)
    if kind == "lines":
        ends, pair = make_float32((-9, 0, z), (9, 0, z)), np.array([[0, 1]], "u4")
        return Lines(positions=ends, segments=pair, widths=make_float32(3), **common)
    if kind == "splats":
        factor = make_float32((1.5, 0, 1.5, 0, 0, 1.5))
        return Splats(
            positions=make_float32((0, 0, z)), amplitudes=make_float32(1), cholesky=factor, **common
        )
    corners, face = make_float32((-30, -9, z), (30, -9, z), (0, 30, z)), np.array([[0, 1, 2]], "u4")
    return Mesh(positions=corners, faces=face, surface=Surface(shading="none"), **common)


def make_item(kind, color=(1, 1, 1), z=0.0, role="data", **style):
    return DrawItem(geometry=make_element(kind, color, z), style=Style(**style), role=role)


def render_center_pixel(items, path, **options):
    return render_items(items, make_pixel_view(), path=path, **options)[CENTER_PIXEL]


@pytest.mark.parametrize("kind", [*SOFT_KINDS, "mesh"])
def test_gain_offset_and_gamma_act_on_colour_and_opacity_on_weight(path, kind):
    color = np.array([0.05, 0.3, 0.8])
    style_options = {"intensity": 2.5, "offset": -0.2, "gamma": 1.8, "opacity": 0.6}
    expected = np.maximum(color * 2.5 - 0.2, 0) ** (1 / 1.8) * 0.6
    actual = render_center_pixel(
        [make_item(kind, color, blending_mode="normal", **style_options)], path
    )
    np.testing.assert_allclose(actual, [*expected, 0.6], atol=1e-5)


@pytest.mark.parametrize("kind", SOFT_KINDS)
def test_black_elements_do_not_occlude(path, kind):
    black = make_item(kind, (0.1, 0.1, 0.1), offset=-0.2, blending_mode="normal")
    assert render_center_pixel([black], path, background=(1, 0, 0, 1)).tolist() == [1, 0, 0, 1]


def test_black_mesh_is_drawn_and_writes_depth(path):
    wall = make_item("mesh", offset=-1, blending_mode="opaque")
    behind = make_item("points", z=-5, blending_mode="luminous")
    assert render_center_pixel([wall, behind], path, background=(1, 0, 0, 1)).tolist() == [
        0,
        0,
        0,
        1,
    ]


def test_window_and_gamma_shape_the_colormap_lookup(path):
    table = np.zeros((256, 3), "u1")
    table[:, 1] = np.arange(256)
    points = Points(
        positions=make_float32((0, 0, 0)), radii=make_float32(4), scalars=make_float32(12)
    )
    style = Style(colormap=table, window=(10, 18), gamma=2, intensity=50, offset=3)
    actual = render_center_pixel([DrawItem(geometry=points, style=style)], path)
    np.testing.assert_allclose(actual, [0, (256 * 0.25**0.5 - 0.5) / 255, 0, 0], atol=1e-5)


@pytest.mark.parametrize("sharpness", [0.1, 0.5, 0.9])
def test_point_profile(path, sharpness):
    points = Points(
        positions=make_float32((0, 0, 0)), radii=make_float32(4), sharpness=make_float32(sharpness)
    )
    p = np.abs(np.arange(33) - 16) / 8
    expected = np.maximum(100 ** -(p**2 ** (6 * sharpness - 2)) - 0.01, 0) / 0.99
    actual = render_items([DrawItem(geometry=points)], make_pixel_view(), path=path)[16, :, 0]
    np.testing.assert_allclose(actual, expected, atol=2e-5)


def test_additive_splat_is_its_ray_integral(path):
    cutoff_value = math.exp(-(2.75**2) / 2)
    integral = math.sqrt(math.tau) * math.erf(2.75 / math.sqrt(2)) - 2 * 2.75 * cutoff_value
    expected = 1.5 * integral * 1.5**2 / (1.5**2 + 0.3)
    assert render_center_pixel([make_item("splats")], path)[0] == pytest.approx(expected, rel=1e-5)


def test_line_joint_is_blended_once(path):
    corners, pairs = (
        make_float32((-12, 0, 0), (0, 0, 0), (0, 12, 0)),
        np.array([[0, 1], [1, 2]], "u4"),
    )
    polyline = Lines(positions=corners, segments=pairs, widths=make_float32(3))
    assert render_items(
        [DrawItem(geometry=polyline)], make_pixel_view(), path=path
    ).max() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("radius", [0.6, 6])
@pytest.mark.parametrize(("layer_count", "intensity"), [(10_000, 0.0002), (3000, 700.25)])
def test_additive_blending_conserves_energy(path, radius, layer_count, intensity):
    stack = Points(
        positions=np.zeros((layer_count, 3), "f4"),
        radii=make_float32(radius),
        colors=make_float32((intensity,) * 3),
    )
    assert render_center_pixel([DrawItem(geometry=stack)], path)[0] == pytest.approx(
        layer_count * intensity, rel=2e-4
    )


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("additive", 0.2 + 0.8 * 0.5),
        ("max", 0.8 * 0.5),
        ("normal", 0.8 * 0.5 + 0.5 * 0.2),
        ("opaque", 0.8 * 0.5 + 0.5 * 0.2),
        ("volumetric", 0.8 * 0.5 * -math.expm1(-1.5) / 1.5 + math.exp(-1.5) * 0.2),
    ],
)
def test_blend_equations(path, mode, expected):
    point_item = make_item("points", (0.8, 0.8, 0.8), blending_mode=mode, opacity=0.5, absorption=3)
    assert render_center_pixel([point_item], path, background=(0.2, 0.2, 0.2, 1))[
        0
    ] == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    ("role", "mode", "is_visible"),
    [
        ("data", "additive", True),
        ("data", "luminous", False),
        ("data", "max", False),
        ("solid", "additive", False),
        ("holdout", "additive", False),
        ("holdout", "normal", False),
    ],
)
def test_occlusion_depends_on_role_and_mode(path, role, mode, is_visible):
    wall = make_item("mesh", (0, 0, 1), role=role, blending_mode="opaque")
    behind = render_center_pixel(
        [make_item("points", (1, 0, 0), z=-5, blending_mode=mode), wall], path
    )
    assert behind[[0, 2]].tolist() == pytest.approx([float(is_visible), float(role != "holdout")])
    assert (
        render_center_pixel([make_item("points", (1, 0, 0), z=5, blending_mode=mode), wall], path)[
            0
        ]
        > 0.99
    )


def test_exact_order_interleaves_nodes(path):
    def make_stack(color, *depths):
        points = Points(
            positions=make_float32(*[(0, 0, z) for z in depths]),
            radii=make_float32(4),
            colors=make_float32(color),
        )
        return DrawItem(geometry=points, style=Style(blending_mode="normal", opacity=0.5))

    items = [make_stack((1, 0, 0), -9, 9), make_stack((0, 1, 0), 0)]
    assert render_center_pixel(items, path)[:2].tolist() == pytest.approx([0.375, 0.5])
    assert render_center_pixel(items, path, exact_order=True)[:2].tolist() == pytest.approx(
        [0.625, 0.25]
    )


@pytest.mark.parametrize("kind", ["lines", "mesh"])
def test_cutters_cut_within_an_element(path, kind):
    sphere_options = {"shape": "sphere", "matrix": np.diag([4.5, 4.5, 4.5, 1])}
    for keep_inside in (False, True):
        cut_item = DrawItem(
            geometry=make_element(kind),
            cutters=(Cutter(**sphere_options, keep_inside=keep_inside),),
        )
        row = render_items([cut_item], make_pixel_view(), path=path)[16, 8:25, 0]
        np.testing.assert_array_equal(row > 0, (np.abs(np.arange(-8, 9)) < 4.5) == keep_inside)
