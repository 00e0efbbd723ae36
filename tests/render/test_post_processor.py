import numpy as np
import pytest
from support.post import (
    add_non_finite_pixels,
    encode_srgb,
    get_pixel_centers,
    make_noise_image,
    make_uniform_image,
    post_process_image,
    sample_bilinear,
    smoothstep,
)

from luxar_blender.core.viewer_config import TONE_MAPPINGS
from luxar_blender.render.inputs.output_settings import OutputSettings

pytestmark = pytest.mark.gpu

EXPECTED_TONES = {
    "None": (118, (255, 188, 89)),
    "Linear": (118, (255, 188, 89)),
    "Reinhard": (109, (213, 156, 85)),
    "Cineon": (131, (233, 188, 95)),
    "ACES": (127, (253, 204, 130)),
    "AgX": (128, (233, 180, 140)),
    "Neutral": (105, (250, 154, 108)),
}


@pytest.mark.parametrize("curve", TONE_MAPPINGS)
def test_tone_curves_give_the_known_values(curve):
    image = np.float32([[[0.18, 0.18, 0.18, 1], [2, 0.5, 0.1, 1], [0, 0, 0, 1]]])
    grey, orange = EXPECTED_TONES[curve]
    expected = [[grey] * 3 + [255], [*orange, 255], [0, 0, 0, 255]]
    assert post_process_image(image, tone_mapping=curve).read_uint8()[0].tolist() == expected


@pytest.mark.parametrize("curve", TONE_MAPPINGS)
def test_extreme_values_are_white_and_nan_is_black(curve):
    image = np.float32([[[np.inf] * 4, [3e38] * 4, [np.nan] * 4, [-1] * 4]])
    display = post_process_image(
        image, tone_mapping=curve, exposure=10, global_gamma=0.1
    ).read_uint8()[0]
    assert (display[:2] >= 254).all() and (display[2:, :3] == 0).all()


@pytest.mark.parametrize(
    ("exposure", "offset", "gamma"), [(1.5, 0, 1), (-1, 0.2, 2.2), (2, -0.1, 0.5)]
)
def test_exposure_offset_and_gamma(exposure, offset, gamma):
    image = make_noise_image((37, 19))
    rendered = post_process_image(
        image, tone_mapping="Linear", exposure=exposure, global_offset=offset, global_gamma=gamma
    )
    hdr = np.maximum(image[..., :3] * 2.0**exposure + offset, 0) ** (1 / gamma)
    assert rendered.read_display()[..., :3] == pytest.approx(encode_srgb(hdr.clip(0, 1)), abs=1e-4)
    assert np.array_equal(rendered.read_hdr(), image)


def test_vignette():
    size = (33, 21)
    rendered = post_process_image(
        make_uniform_image((0.5,) * 3, size),
        tone_mapping="Linear",
        vignette_enabled=True,
        vignette_darkness=0.8,
    )
    u, v = get_pixel_centers(size)
    hdr = 0.5 * (1 - 0.8 * smoothstep(0, 1.5, ((u - 0.5) ** 2 + (v - 0.5) ** 2) / 0.25))
    assert rendered.read_display()[..., 0] == pytest.approx(encode_srgb(hdr), abs=1e-4)


def test_lens_distortion_differs_per_channel():
    image = np.random.default_rng(0).random((31, 45, 4), "f4")
    lens = {
        "distortion_enabled": True,
        "distortion_x": 0.2,
        "distortion_y": -0.1,
        "dispersion": 0.3,
        "focal_length_x": 0.9,
        "focal_length_y": 1.1,
        "principal_point_x": 0.03,
        "principal_point_y": 0.07,
        "skew": 0.05,
    }
    hdr = post_process_image(
        image, **{f"chromatic_lens_{k}": v for k, v in lens.items()}
    ).read_hdr()
    x, y = (2 * coordinate - 1 for coordinate in get_pixel_centers((45, 31)))
    for channel, channel_scale in enumerate((0.7, 1, 1.3)):
        distorted_x, distorted_y = (
            (1 + 0.2 * channel_scale * (x * x + y * y)) * x,
            (1 - 0.1 * channel_scale * (x * x + y * y)) * y,
        )
        u, v = (0.9 * (distorted_x - 0.05 * distorted_y) + 1.03) / 2, (1.1 * distorted_y + 0.93) / 2
        inside = (abs(u - 0.5) <= 0.5) & (abs(v - 0.5) <= 0.5)
        # Graphics cards interpolate with 8-bit weights.
        expected = sample_bilinear(image, u, v)[..., channel] * inside
        assert hdr[..., channel] == pytest.approx(expected, abs=0.01)


def render_noise(level, seed, photon_gain=0.0, readout_sigma=0.0, fpn_sigma=0.0, **output_options):
    return post_process_image(
        make_uniform_image(level, (200, 150)),
        OutputSettings(seed=seed, **output_options),
        detector_noise_enabled=True,
        detector_noise_photon_gain=photon_gain,
        detector_noise_readout_sigma=readout_sigma,
        detector_noise_fpn_sigma=fpn_sigma,
    ).read_hdr()[..., :3]


def test_noise_has_the_stated_strength_and_is_white():
    hdr = render_noise((0.5,) * 3, 1, photon_gain=0.002, readout_sigma=0.03, fpn_sigma=0.02)
    # Clamping the logistic variate at ±4 leaves 94% of its deviation.
    assert hdr.std() == pytest.approx(0.94 * np.sqrt(0.5 * 0.002 + 0.03**2 + 0.02**2), rel=0.02)
    assert hdr.mean() == pytest.approx(0.5, abs=0.002)
    for axis in range(3):
        assert abs(np.corrcoef(hdr.ravel(), np.roll(hdr, 1, axis).ravel())[0, 1]) < 0.02


def test_noise_is_deterministic_and_only_fixed_pattern_is_seed_independent():
    def compute_correlation(**levels):
        first, second = (render_noise((0.5,) * 3, seed, **levels).ravel() for seed in (1, 2))
        return np.corrcoef(first, second)[0, 1]

    assert np.array_equal(render_noise((0.5,) * 3, 7, 0.01), render_noise((0.5,) * 3, 7, 0.01))
    assert abs(compute_correlation(readout_sigma=0.05)) < 0.02
    assert compute_correlation(fpn_sigma=0.05) > 0.97


def test_supersampling_averages_encoded_values_by_area():
    image = make_noise_image((24, 18))
    supersampled = post_process_image(image).read_display()
    for factor, repeat, block in ((2, 1, 2), (1.5, 2, 3)):
        downsampled = post_process_image(
            image, ssaa_enabled=True, ssaa_multiplier=factor
        ).read_display()
        blocks = (
            supersampled.repeat(repeat, 0)
            .repeat(repeat, 1)
            .reshape(len(downsampled), block, -1, block, 4)
        )
        assert downsampled == pytest.approx(blocks.mean(axis=(1, 3)), abs=1e-5)


def test_fxaa_blurs_isolated_pixel_and_preserves_gradients():
    image = make_uniform_image((0, 0, 0), (5, 5))
    image[2, 2] = 1
    display = post_process_image(image, tone_mapping="Linear", fxaa_enabled=True).read_display()
    assert display[2, 2, 0] == pytest.approx(0.625, abs=1e-4)
    assert display[2, 1, 0] == pytest.approx(0.375 * smoothstep(0, 1, 0.25) ** 2, abs=1e-4)
    slope = make_uniform_image((0.5,) * 3, (9, 3)) + np.arange(9, dtype="f4")[:, None] / 100
    assert np.array_equal(
        post_process_image(slope, fxaa_enabled=True).read_uint8(),
        post_process_image(slope).read_uint8(),
    )


def test_inversion_with_and_without_hue_preservation():
    image = np.float32([[[0, 0, 0, 1], [1, 1, 1, 1], [1, 0, 0, 1], [0, 0.2159, 0, 1]]])

    def render_inverted(keep_hues):
        rendered = post_process_image(
            image, OutputSettings(invert=True, keep_hues=keep_hues), tone_mapping="Linear"
        )
        return rendered.read_uint8()[0, :, :3].tolist()

    assert render_inverted(False) == [[255] * 3, [0] * 3, [0, 255, 255], [255, 127, 255]]
    assert render_inverted(True) == [[255] * 3, [0] * 3, [255, 0, 0], [127, 255, 127]]


def test_clipped_pixels_are_marked():
    image = np.float32([[[0, 2, 0, 1], [0.05, 0, 0, 1], [0, 0, 0, 1], [0.6, 0.6, 0.6, 1]]])
    rendered = post_process_image(
        image, OutputSettings(mark_clipped=True), tone_mapping="Linear", global_offset=-0.1
    )
    assert rendered.read_uint8()[0, :, :3].tolist() == [
        [255, 0, 0],
        [0, 0, 255],
        [0] * 3,
        [188] * 3,
    ]


def composite_over(pixels, backdrop):
    alpha = pixels[..., 3:] / 255
    return pixels[..., :3] * alpha + backdrop * (1 - alpha)


def test_transparent_bloom_composites_over_black_and_white():
    image = make_noise_image((21, 13)) * np.float32([1, 0.2, 0.1, 0])
    transparent = post_process_image(
        image, OutputSettings(transparent=True), bloom_enabled=True
    ).read_uint8()
    opaque = post_process_image(image, bloom_enabled=True).read_uint8()[..., :3]
    assert composite_over(transparent, 0) == pytest.approx(opaque, abs=1.5)
    on_white = composite_over(transparent, 255)
    assert (on_white[..., 0] - on_white[..., 2]).mean() > 40


def test_inverted_transparent_image_over_white_matches_opaque():
    image = make_noise_image((21, 13)) * np.float32([1, 1, 1, 0])
    transparent = post_process_image(
        image, OutputSettings(transparent=True, invert=True)
    ).read_uint8()
    opaque = post_process_image(image, OutputSettings(invert=True)).read_uint8()[..., :3]
    assert composite_over(transparent, 255) == pytest.approx(opaque, abs=1.5)


def test_offset_and_noise_leave_transparent_pixels_empty():
    rendered = post_process_image(
        make_uniform_image((0, 0, 0, 0)),
        OutputSettings(transparent=True),
        global_offset=0.3,
        detector_noise_enabled=True,
    )
    assert not rendered.read_uint8().any() and rendered.read_linear(layer=True).max() < 1e-6


def test_readback_formats_are_consistent():
    image = make_noise_image((19, 7)) * np.float32([1, 1, 1, 0.3])
    rendered = post_process_image(add_non_finite_pixels(image), OutputSettings(transparent=True))
    rendered.wait_for_gpu()
    display, file_pixels = rendered.read_display(), rendered.read_uint16()[::-1] / 65535
    assert file_pixels[..., :3] * file_pixels[..., 3:] == pytest.approx(display[..., :3], abs=2e-5)
    assert rendered.read_uint8()[::-1] == pytest.approx(255 * file_pixels, abs=0.51)
    result, layer = rendered.read_linear(), rendered.read_linear(layer=True)
    assert encode_srgb(result[..., :3] / result[..., 3:]) == pytest.approx(
        file_pixels[..., :3], abs=1e-4
    )
    assert encode_srgb(layer[..., :3]) == pytest.approx(display[..., :3], abs=1e-4)
    assert layer[..., 3] == pytest.approx(0.3)


@pytest.mark.parametrize("overlay", [False, True])
def test_blit_blends_into_bound_framebuffer(overlay):
    import gpu

    rendered = post_process_image(
        make_noise_image((19, 7)) * np.float32([1, 1, 1, 0.25]), OutputSettings(transparent=True)
    )
    texture = gpu.types.GPUTexture((19, 7), format="RGBA32F")
    framebuffer = gpu.types.GPUFrameBuffer(color_slots=texture)
    with framebuffer.bind():
        framebuffer.clear(color=(0.4, 0.4, 0.4, 1))
        rendered.blit(overlay=overlay)
    added = np.array(texture.read())[..., :3] - 0.75 * 0.4
    display = np.maximum(added, 0) ** (1 / 2.2) if overlay else encode_srgb(added)
    assert display == pytest.approx(rendered.read_display()[..., :3], abs=2e-3)
