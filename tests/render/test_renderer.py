from dataclasses import replace

import numpy as np
import pytest
from support.drawing import (
    make_float32,
    make_perspective_view,
    make_pixel_view,
    make_random_geometry,
)
from support.post import make_uniform_image, upload_image

from luxar_blender.core.geometry import Mesh, Points
from luxar_blender.core.style import Style
from luxar_blender.core.viewer_config import ViewerConfig
from luxar_blender.errors import RenderError
from luxar_blender.render.inputs.frame import DrawItem, Frame
from luxar_blender.render.inputs.output_settings import Comparison, OutputSettings, parse_filters
from luxar_blender.render.resources.gpu_context import get_gpu_context

pytestmark = pytest.mark.gpu

CLOUD = (DrawItem(geometry=make_random_geometry("points", 300, 0.06)),)
DEFAULT_CONFIG = ViewerConfig()
CINEMATIC = ViewerConfig.from_attributes({"cinematic_mode": True, "bloom_strength": 0.3})
ALL_EFFECTS = replace(
    CINEMATIC,
    chromatic_lens_distortion_x=0.2,
    chromatic_lens_skew=0.1,
    chromatic_lens_principal_point_y=0.1,
    fxaa_enabled=True,
    ssaa_enabled=True,
    ssaa_multiplier=1.5,
)


def render_frames(frames, config=DEFAULT_CONFIG, **output_options):
    from luxar_blender.render.pipeline.renderer import Renderer

    return Renderer().render(frames, config, OutputSettings(**output_options))


def make_cloud_frame(size=(97, 71), **view):
    return Frame(items=CLOUD, view=make_perspective_view(size, **view))


def assert_images_close(actual, expected):
    """Allow rare outliers, where rounding crosses an FXAA threshold."""
    assert actual.shape == expected.shape
    assert (abs(actual.astype(int) - expected).max(axis=2) > 1).mean() < 0.001


def test_background_is_srgb_and_omitted_when_transparent():
    empty = Frame(items=(), view=make_perspective_view((5, 3)))
    config = ViewerConfig(background_color="#336699", tone_mapping="Linear")
    assert (render_frames(empty, config).read_uint8() == (0x33, 0x66, 0x99, 255)).all()
    assert not render_frames(empty, config, transparent=True).read_uint8().any()


def test_multiple_frames_are_averaged_in_hdr():
    frames = [make_cloud_frame(eye=(x, 2, 8)) for x in range(3)]
    mean = np.mean([render_frames(frame).read_hdr() for frame in frames], axis=0)
    np.testing.assert_allclose(render_frames(iter(frames)).read_hdr(), mean, atol=1e-5)


@pytest.mark.parametrize(("samples", "covered"), [(0, 0), (2, 0.5), (4, 0.25), (8, 0.375)])
def test_msaa_gives_an_edge_its_coverage(samples, covered):
    # The edge lies 0.34 of the way into column 4.
    corners = make_float32((-99, 0, 0), (0.34, -99, 0), (0.34, 99, 0))
    wall = Mesh(positions=corners, faces=np.uint32([[0, 1, 2]]))
    frame = Frame(
        items=(DrawItem(geometry=wall, style=Style(blending_mode="opaque")),),
        view=make_pixel_view((8, 4)),
    )
    config = ViewerConfig(msaa_enabled=True, msaa_samples=samples)
    alpha = render_frames(frame, config, transparent=True).read_hdr()[1, 3:6, 3]
    assert alpha == pytest.approx([1, covered, 0])


@pytest.mark.parametrize(
    "config", [DEFAULT_CONFIG, replace(ALL_EFFECTS, bloom_enabled=False), ALL_EFFECTS]
)
@pytest.mark.parametrize("region", [(0, 0, 30, 20), (41, 23, 37, 48)])
def test_region_matches_crop_of_full_image(config, region):
    x, y, width, height = region
    stack = parse_filters("median,box:1")
    full_image = render_frames(make_cloud_frame(), config, filters=stack).read_uint8()[::-1]
    cropped = render_frames(make_cloud_frame(region=region), config, filters=stack).read_uint8()[
        ::-1
    ]
    assert_images_close(cropped, full_image[y : y + height, x : x + width])


@pytest.mark.parametrize(
    ("config", "stack", "ratio"),
    [
        (DEFAULT_CONFIG, "atrous:4,bilateral:2", 1),
        (CINEMATIC, "gaussian:1", 2.5),
        (ALL_EFFECTS, "median,box:2", 1),
    ],
)
def test_tiled_render_has_no_seams(monkeypatch, config, stack, ratio):
    frame = make_cloud_frame((331, 203), pixel_ratio=ratio)
    output_options = {"filters": parse_filters(stack), "comparison": Comparison(position=0.3)}
    full_image = render_frames(frame, config, **output_options)
    monkeypatch.setattr("luxar_blender.render.pipeline.frame_pipeline.MAX_PIXELS", 200 * 200)
    tiled = render_frames(frame, config, **output_options)
    assert len(list(tiled.iter_tiles())) > 1
    assert_images_close(tiled.read_uint8(), full_image.read_uint8())
    np.testing.assert_allclose(tiled.read_hdr(), full_image.read_hdr(), atol=0.01)


def test_image_of_maximum_width_renders():
    dots = Points(
        positions=make_float32((-8000, 0, 0), (0, 0, 0), (8000, 0, 0)), radii=make_float32(2, 2, 2)
    )
    frame = Frame(items=(DrawItem(geometry=dots),), view=make_pixel_view((16384, 16)))
    display = render_frames(frame, ViewerConfig(bloom_enabled=True)).read_uint8()
    for centre in (8192, 16192):
        assert_images_close(display[:, centre - 20 : centre + 20], display[:, 172:212])
    assert display[8, 192, 0] > 200


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ({"size": (16385, 10)}, "each side must be 1 to 16384"),
        ({"size": (0, 10)}, "each side must be 1 to 16384"),
        ({"region": (90, 0, 10, 10)}, "outside the picture"),
    ],
)
def test_invalid_sizes_are_rejected(view, message):
    frame = make_cloud_frame()
    with pytest.raises(RenderError, match=message):
        render_frames(replace(frame, view=replace(frame.view, **view)))


def test_filter_radius_exceeding_tile_size_is_rejected():
    with pytest.raises(RenderError, match="reach too far"):
        render_frames(make_cloud_frame((16000, 16000)), filters=parse_filters("box:256"))


def test_double_resolution_matches_after_downsampling():
    frame = Frame(
        items=(DrawItem(geometry=make_random_geometry("splats", 100, 0.15)),),
        view=make_perspective_view((160, 120)),
    )
    larger = replace(frame, view=make_perspective_view((320, 240), pixel_ratio=2))
    downsampled = (
        render_frames(larger, CINEMATIC).read_uint8().reshape(120, 2, 160, 2, 4).mean(axis=(1, 3))
    )
    error = np.mean((downsampled - render_frames(frame, CINEMATIC).read_uint8())[..., :3] ** 2)
    assert 10 * np.log10(255**2 / error) > 38


def test_comparison_shows_unfiltered_image_on_the_left():
    stack, split = parse_filters("box"), Comparison(position=0.25)
    display = render_frames(
        make_cloud_frame((100, 60)), filters=stack, comparison=split
    ).read_uint8()
    assert np.array_equal(
        display[:, :24], render_frames(make_cloud_frame((100, 60))).read_uint8()[:, :24]
    )
    assert (display[:, 24:26, :3] == 153).all()
    assert np.array_equal(
        display[:, 26:],
        render_frames(make_cloud_frame((100, 60)), filters=stack).read_uint8()[:, 26:],
    )


def test_comparison_accepts_other_items_and_config():
    other = replace(make_cloud_frame(), items=(replace(CLOUD[0], style=Style(gamma=2)),))
    bright = ViewerConfig(exposure=2)
    display = render_frames(
        make_cloud_frame(), comparison=Comparison(items=other.items, config=bright)
    ).read_uint8()
    assert np.array_equal(display[:, :47], render_frames(other, bright).read_uint8()[:, :47])
    assert np.array_equal(display[:, 49:], render_frames(make_cloud_frame()).read_uint8()[:, 49:])


def test_annotations_are_composited_after_post_processing():
    def draw_overlay(region, _display):
        return upload_image(make_uniform_image((0.5, 0, 0, 0.5), region[2:]))

    plain = render_frames(make_cloud_frame(), invert=True).read_display()
    annotated = render_frames(
        make_cloud_frame(), invert=True, annotations=draw_overlay
    ).read_display()
    np.testing.assert_allclose(annotated, plain / 2 + (0.5, 0, 0, 0.5), atol=1e-6)


def test_numeric_setting_changes_cause_no_compile_or_upload():
    from luxar_blender.core.viewer_config import SETTINGS
    from luxar_blender.render.device.programs import get_program
    from luxar_blender.render.pipeline.renderer import Renderer

    renderer, frame = Renderer(), make_cloud_frame((40, 30))

    def render_and_count(radius, **changes):
        stack = parse_filters(f"box:{radius},median:{radius},gaussian:{radius}")
        renderer.render(
            frame, replace(ALL_EFFECTS, **changes), OutputSettings(filters=stack)
        ).wait_for_gpu()
        return get_program.cache_info().misses, get_gpu_context().upload_count

    before = render_and_count(1)
    for key, setting in SETTINGS.items():
        for limit in setting.limits or ():
            assert render_and_count(2, **{key: limit}) == before, key


@pytest.mark.parametrize("kind", ["atrous", "bilateral"])
def test_edge_aware_filters_reduce_noise_and_preserve_energy_and_mesh_edges(kind):
    positions = np.random.default_rng(0).uniform((-32, -24, 0), (0, 24, 0), (400, 3)).astype("f4")
    wall = Mesh(
        positions=make_float32((8, -99, 0), (99, 0, 0), (8, 99, 0)), faces=np.uint32([[0, 1, 2]])
    )
    items = (
        DrawItem(geometry=Points(positions=positions, radii=make_float32(0.5))),
        DrawItem(geometry=wall, style=Style(blending_mode="opaque", intensity=0.1)),
    )
    frame = Frame(items=items, view=make_pixel_view((64, 48)))
    raw = render_frames(frame).read_hdr()[..., 0]
    smooth = render_frames(frame, filters=parse_filters(kind)).read_hdr()[..., 0]
    assert smooth[:, :24].std() < 0.25 * raw[:, :24].std()
    assert smooth[:, :40].sum() == pytest.approx(raw[:, :40].sum(), rel=0.05)
    assert smooth[:, 40:] == pytest.approx(raw[:, 40:], rel=0.03)
