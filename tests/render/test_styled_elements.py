"""The shaders' colour, size factor and value range, against geometry with the same baked in."""

from dataclasses import replace

import numpy as np
import pytest
from support.drawing import KINDS, make_random_geometry, render_items

from luxar_blender.blender.converting.styling import apply_styling
from luxar_blender.core.style import Style
from luxar_blender.render.inputs.frame import DrawItem

pytestmark = pytest.mark.gpu


def make_valued_geometry(kind):
    """Return elements with scalars from 0 to 1. Lines and triangles share no vertex."""
    geometry = make_random_geometry(kind, 120)
    scalars = np.linspace(0, 1, 20, dtype="f4").repeat(6)
    if kind in ("capsules", "ribbons"):
        geometry = replace(geometry, segments=geometry.segments[::2])
    elif kind == "mesh":
        geometry = replace(geometry, faces=geometry.faces[::3])
    return replace(geometry, scalars=scalars)


@pytest.mark.parametrize(
    ("kind", "variant"),
    [
        *((kind, "scalars") for kind in KINDS),
        *((kind, variant) for kind in ("points", "splats") for variant in ("plain", "packed")),
    ],
)
def test_styling_equals_baked_geometry_and_costs_no_upload_or_compile(kind, variant):
    from luxar_blender.render.device.programs import get_program
    from luxar_blender.render.raster.rasterizer import SceneRasterizer
    from luxar_blender.render.resources.gpu_context import get_gpu_context

    arrays = make_valued_geometry(kind)
    geometry = arrays = replace(arrays, scalars=None) if variant == "plain" else arrays
    if variant == "packed":
        geometry = arrays.with_blocks([block.load() for block in arrays.split_into_blocks()])
    plain_style, rasterizer = Style(opacity=0.7), SceneRasterizer()
    item = DrawItem(geometry=geometry, style=plain_style)
    render_items([item], rasterizer=rasterizer)  # its pair count selects the next frames' shaders
    unstyled = render_items([item], rasterizer=rasterizer)
    counts = get_gpu_context().upload_count, get_program.cache_info().misses
    style = replace(plain_style, color=(1, 0.25, 0), size_scale=1.75, value_range=(0.4, 0.8))
    styled = render_items([item.with_style(style)], rasterizer=rasterizer)
    assert (get_gpu_context().upload_count, get_program.cache_info().misses) == counts
    baked = apply_styling(arrays, style)
    assert 0 < baked.count < arrays.count
    expected = render_items([DrawItem(geometry=baked, style=plain_style)])
    assert np.abs(styled - expected).max() < 2e-3 < 0.05 < np.abs(styled - unstyled).max()


@pytest.mark.parametrize("mode", ["opaque", "normal"])
def test_hidden_triangles_occlude_nothing(mode):
    mesh = make_valued_geometry("mesh")
    style = Style(blending_mode=mode, value_range=(2, 3))
    points = DrawItem(
        geometry=make_random_geometry("points"),
        style=Style(blending_mode="luminous", layer_order=1),
    )
    with_mesh = render_items([DrawItem(geometry=mesh, style=style), points])
    assert np.abs(with_mesh - render_items([points])).max() < 1e-4
