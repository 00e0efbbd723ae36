import numpy as np
import pytest
from scipy import ndimage
from support.post import (
    add_non_finite_pixels,
    download_texture,
    make_noise_image,
    make_uniform_image,
    upload_image,
)
from support.tunings import override_profile

from luxar_blender.errors import LuxarError
from luxar_blender.render.inputs.output_settings import Filter, parse_filters

REFERENCES = {
    "box": lambda image, r: ndimage.uniform_filter(image, 2 * r + 1, mode="nearest", axes=(0, 1)),
    "gaussian": lambda image, r: ndimage.gaussian_filter(image, r, mode="nearest", axes=(0, 1)),
    "median": lambda image, r: ndimage.median_filter(image, 2 * r + 1, mode="nearest", axes=(0, 1)),
}


def apply_filters(image, text, scale=1):
    from luxar_blender.render.post.filters import FilterStackPass

    return download_texture(
        FilterStackPass().apply(upload_image(image), parse_filters(text), scale)
    )


@pytest.mark.gpu
@pytest.mark.parametrize("size", [(67, 35), (1, 1), (3, 17)])
@pytest.mark.parametrize(
    "text",
    [
        "box",
        "box:1",
        "box:100",
        "gaussian",
        "gaussian:9",
        "median",
        "median:5",
        "median:2,box,gaussian:1",
    ],
)
def test_filters_match_scipy(text, size):
    image = add_non_finite_pixels(make_noise_image(size))
    expected = np.nan_to_num(image.astype(float), posinf=0, neginf=0)
    for entry in parse_filters(text):
        expected = REFERENCES[entry.kind](expected, entry.radius)
    np.testing.assert_allclose(apply_filters(image, text), expected, rtol=1e-4, atol=1e-9)


@pytest.mark.gpu
def test_median_is_exact_for_ties_adjacent_floats_and_wide_range():
    values = np.float32([0, 0, 1, 1 + 2**-23, 1 + 2**-22, -3, 1e-30, 1e-10, 1e10, 3e38])
    image = np.random.default_rng(0).choice(values, (23, 29, 4))
    assert np.array_equal(apply_filters(image, "median:2"), REFERENCES["median"](image, 2))


@pytest.mark.gpu
def test_a_bright_pixel_leaves_no_residue_beyond_the_box():
    image = make_uniform_image((1e-4,) * 3, (40, 9))
    image[4, 4] = 1e9
    assert apply_filters(image, "box:4")[:, 9:, :3] == pytest.approx(1e-4, rel=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("text", ["box:2", "gaussian:2", "median:1"])
def test_radii_scale_with_image_size(text):
    image = make_noise_image((31, 23))
    larger = apply_filters(image.repeat(3, 0).repeat(3, 1), text, scale=3)
    np.testing.assert_allclose(larger[1::3, 1::3], apply_filters(image, text), rtol=0.05)


@pytest.mark.gpu
@pytest.mark.parametrize("text", ["box:3", "gaussian:2", "median:1", "bilateral:2", "atrous:4"])
def test_banded_dispatches_give_the_same_image(monkeypatch, text):
    from luxar_blender.render.device.programs import Program

    image, row_counts, run = make_noise_image((21, 150)), [], Program.run

    def record_rows(program, *size, **values):
        row_counts.extend(size[1:] if "first_row" in values else ())
        run(program, *size, **values)

    expected = apply_filters(image, text).copy()
    monkeypatch.setattr(Program, "run", record_rows)
    with override_profile(max_taps_per_dispatch=1):
        np.testing.assert_array_equal(apply_filters(image, text), expected)
    assert max(row_counts) == 16 and len(row_counts) >= 3


def test_parsing_ignores_case_whitespace_and_empty_entries():
    assert parse_filters(" Box : 3, median ,") == (Filter("box", 3), Filter("median", 1))
    assert parse_filters("box") == (Filter("box", 4),) and parse_filters("") == ()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("blur:2", "unknown filter 'blur'"),
        ("box:1.5", "whole number"),
        ("box:0", "1 to 256"),
        ("median:6", "1 to 5"),
        ("box," * 9, "at most 8"),
    ],
)
def test_invalid_stack_error_names_the_cause(text, cause):
    with pytest.raises(LuxarError, match=cause):
        parse_filters(text)
