from dataclasses import replace
from itertools import chain, repeat

import numpy as np
import pytest
from scipy.ndimage import center_of_mass
from support.drawing import make_perspective_view, make_random_geometry

from luxar_blender.core.geometry import Mesh
from luxar_blender.core.style import Style
from luxar_blender.core.thread_pools import get_thread_pool
from luxar_blender.core.viewer_config import ViewerConfig
from luxar_blender.render.adaptive.quality_control import QUALITY_LEVELS, QualityController
from luxar_blender.render.inputs.frame import DrawItem, Frame
from luxar_blender.render.inputs.output_settings import (
    Comparison,
    DraftQuality,
    Filter,
    OutputSettings,
)

CONFIG = ViewerConfig()
CLOUD = (
    DrawItem(geometry=make_random_geometry("points", 70_000, 0.02), style=Style(intensity=0.15)),
)
SUBSAMPLED = DraftQuality(downscale=2, element_stride=8)


def make_orbit_frame(step, items=CLOUD):
    angle = np.radians(0.5 * step)
    return Frame(
        items=items,
        view=make_perspective_view((161, 119), eye=(9 * np.sin(angle), 2, 9 * np.cos(angle))),
    )


def create_renderer():
    from luxar_blender.render.pipeline.renderer import Renderer

    return Renderer()


def render_hdr(renderer, frame, draft=None):
    return renderer.render(frame, CONFIG, OutputSettings(draft=draft)).read_hdr()[..., :3].copy()


def run_controller(controller, get_frame_time, budget):
    """Return the quality levels of 16 moving frames, timed by `get_frame_time`."""
    levels = []
    for _ in range(16):
        levels.append(QUALITY_LEVELS.index(controller.draft))
        controller.record_frame_time(
            controller.draft, get_frame_time(controller.draft or DraftQuality()), budget
        )
    return levels


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        (lambda draft: 0.9, None),
        (lambda draft: 3.5 / draft.downscale**2, DraftQuality(downscale=2)),
        (
            lambda draft: 50 / draft.downscale**2 / draft.element_stride,
            DraftQuality(downscale=4, element_stride=4),
        ),
        (lambda draft: 7 / draft.element_stride, DraftQuality(downscale=4, element_stride=8)),
        (
            lambda draft: 3.6 / max(draft.element_stride, 2),
            DraftQuality(downscale=4, element_stride=4),
        ),
        (lambda draft: 1e4 / draft.element_stride, QUALITY_LEVELS[-1]),
        (lambda draft: 3 + 30 / draft.downscale**2, DraftQuality(downscale=4)),
        (lambda draft: 5, None),
    ],
    ids=[
        "fast",
        "fill-bound",
        "both",
        "count-bound",
        "memory-bound",
        "too slow",
        "mesh",
        "constant",
    ],
)
def test_controller_converges_to_highest_effective_quality(seconds, expected):
    assert set(run_controller(QualityController(), seconds, budget=1)[9:]) == {
        QUALITY_LEVELS.index(expected)
    }


def test_controller_does_not_oscillate_after_one_slow_frame():
    times = {1: iter([540, 239]), 2: repeat(152), 4: chain([121], repeat(102))}
    assert (
        len(
            set(
                run_controller(
                    QualityController(), lambda draft: next(times[draft.element_stride]), 134
                )[6:]
            )
        )
        == 1
    )


def test_controller_ignores_warm_up_frame():
    times = {1: iter([670, 308]), 2: repeat(287), 4: chain([175], repeat(130)), 8: repeat(100)}
    levels = run_controller(
        QualityController(), lambda draft: next(times[draft.element_stride]), 160
    )
    assert QUALITY_LEVELS[levels[-1]] == DraftQuality(downscale=4, element_stride=4)


def test_controller_tracks_changing_scene_cost():
    controller = QualityController()
    assert run_controller(controller, lambda draft: 2, 1)[-1] == 0
    assert run_controller(controller, lambda draft: 14 / draft.element_stride, 1)[
        -1
    ] == QUALITY_LEVELS.index(DraftQuality(downscale=4, element_stride=16))
    assert run_controller(controller, lambda draft: 0.5 / draft.element_stride, 1)[-1] == 0


@pytest.mark.gpu
def test_denoising_reduces_subsampling_error():
    renderer = create_renderer()
    for step in range(10):
        denoised = render_hdr(renderer, make_orbit_frame(step), SUBSAMPLED)
    raw = render_hdr(renderer, make_orbit_frame(9), replace(SUBSAMPLED, denoise=False))
    exact = render_hdr(renderer, make_orbit_frame(9))
    assert denoised.mean() == pytest.approx(exact.mean(), rel=0.03)
    assert np.mean((denoised - exact) ** 2) < 0.3 * np.mean((raw - exact) ** 2)


@pytest.mark.gpu
def test_style_change_invalidates_history():
    dimmer = (replace(CLOUD[0], style=Style(intensity=0.05)),)
    used, fresh = create_renderer(), create_renderer()
    render_hdr(used, make_orbit_frame(0), SUBSAMPLED)
    render_hdr(fresh, make_orbit_frame(0), DraftQuality(downscale=2))
    assert np.array_equal(
        render_hdr(used, make_orbit_frame(1, dimmer), SUBSAMPLED),
        render_hdr(fresh, make_orbit_frame(1, dimmer), SUBSAMPLED),
    )


@pytest.mark.gpu
def test_drafts_preserve_surface_position_in_a_region():
    solid = (
        DrawItem(geometry=make_random_geometry("mesh", 12), style=Style(blending_mode="opaque")),
    )
    renderer = create_renderer()
    for step in range(0, 24, 4):
        frame = make_orbit_frame(step, solid)
        frame = replace(frame, view=replace(frame.view, region=(31, 22, 111, 83)))
        draft = render_hdr(renderer, frame, DraftQuality(downscale=1, element_stride=4))
    exact = render_hdr(renderer, frame)
    assert center_of_mass(draft) == pytest.approx(center_of_mass(exact), abs=0.25)


@pytest.mark.gpu
def test_comparison_shows_draft_without_denoising():
    output_settings = OutputSettings(draft=SUBSAMPLED, comparison=Comparison())
    display = (
        create_renderer()
        .render(make_orbit_frame(0), CONFIG, output_settings)
        .read_display()[40:80, :, 0]
    )
    assert np.diff(display[:, 55:75]).std() > 2 * np.diff(display[:, 85:105]).std()


@pytest.mark.gpu
def test_slow_view_uses_draft_when_moving_and_full_quality_when_idle():
    from luxar_blender.render.adaptive.adaptive_renderer import AdaptiveRenderer

    adaptive = AdaptiveRenderer()
    for step in range(3):
        adaptive.render(make_orbit_frame(step), CONFIG, OutputSettings(), moving=True, budget=1e-6)
        if adaptive.draft:
            break
    assert adaptive.draft
    idle_pixels = adaptive.render(
        make_orbit_frame(3), CONFIG, OutputSettings(), moving=False, budget=1e-6
    ).read_uint8()
    assert adaptive.draft is None
    assert np.array_equal(
        idle_pixels, create_renderer().render(make_orbit_frame(3), CONFIG).read_uint8()
    )


@pytest.mark.gpu
def test_draft_applies_filters_and_effects():
    config = ViewerConfig.from_attributes({"cinematic_mode": True, "bloom_strength": 0.5})
    exact, draft = (
        create_renderer()
        .render(
            make_orbit_frame(0), config, OutputSettings(filters=(Filter("box", 6),), draft=quality)
        )
        .read_uint8()
        for quality in (None, DraftQuality(downscale=3))
    )
    assert abs(draft.astype(int) - exact).mean() < 2


def make_tube_mesh(radius, rings=400, sides=40):
    along, around = np.mgrid[-2 : 2 : rings * 1j, 0 : 2 * np.pi : sides * 1j].reshape(2, -1)
    normals = np.column_stack([0 * along, np.cos(around), np.sin(around)]).astype("f4")
    a = np.arange(rings * sides, dtype="u4").reshape(rings, sides)[:-1, :-1].ravel()
    faces = np.column_stack([a, a + 1, a + sides, a + 1, a + sides + 1, a + sides]).reshape(-1, 3)
    positions = (radius * normals + np.outer(along, (1, 0.3, 0))).astype("f4")
    return Mesh(positions=positions, faces=faces, normals=normals)


@pytest.mark.gpu
@pytest.mark.parametrize("radius", [1, 0.12], ids=["thick", "thinner than a cell"])
def test_draft_decimates_large_mesh(radius):
    items = (DrawItem(geometry=make_tube_mesh(radius), style=Style(blending_mode="opaque")),)
    renderer, triangle_counts = create_renderer(), []
    for _ in range(3):
        draft = render_hdr(renderer, make_orbit_frame(0, items), DraftQuality(downscale=2))
        triangle_counts.append(renderer.rasterizer._order.draw_table.items[0].geometry.count)
        get_thread_pool("decimation", 1).submit(int).result()
    assert triangle_counts[0] == items[0].geometry.count > 10 * triangle_counts[-1]
    exact = render_hdr(renderer, make_orbit_frame(0, items))
    assert np.array_equal(exact, render_hdr(create_renderer(), make_orbit_frame(0, items)))
    assert draft.mean() == pytest.approx(exact.mean(), rel=0.2 if radius < 1 else 0.05)
