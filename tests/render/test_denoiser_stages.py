from itertools import product

import numpy as np
import pytest
from support.drawing import make_perspective_view
from support.post import (
    add_non_finite_pixels,
    download_texture,
    get_pixel_centers,
    make_noise_image,
    make_uniform_image,
    sample_bilinear,
    upload_image,
)

pytestmark = pytest.mark.gpu

SIZES = [(17, 67), (2, 1)]


def is_finite_pixel(image):
    return np.isfinite(image).all(axis=2)


def shift_image(image, x, y):
    """Return each pixel's neighbour at offset (x, y); NaN out of bounds."""
    margin = max(abs(x), abs(y))
    padded = np.pad(image.astype(float), ((margin,), (margin,), (0,)), constant_values=np.nan)
    return padded[margin + y :, margin + x :][: image.shape[0], : image.shape[1]]


def compute_moments(image):
    image = np.where(is_finite_pixel(image)[..., None], image, np.nan)
    neighbors = np.ma.masked_invalid(
        [shift_image(image, *step) for step in product(range(-3, 4), repeat=2)]
    )
    return neighbors.mean(axis=0).filled(0), neighbors.var(axis=0).filled(0)


def make_terrain_guides(size):
    """Return the positions and normals of two sinusoidal surfaces at different heights."""
    u, v = get_pixel_centers(size)
    position = np.dstack([u, v, 0.1 * np.sin(6 * u) + 0.3 * (v > 0.6), 1 + (v > 0.6)])
    normal = np.dstack([-0.6 * np.cos(6 * u), 0 * u, 1 + 0 * u, 0 * u])
    return position, normal / np.linalg.norm(normal, axis=2, keepdims=True)


def compute_reference_bilateral(image, guides, sigmas, radius, stride=1, variance=0):
    usable = is_finite_pixel(image)
    image = np.where(usable[..., None], image, np.nan)
    color_variance = np.broadcast_to(sigmas.color**2 + variance, usable.shape)
    total, weights = np.zeros(image.shape), np.zeros(usable.shape)
    for x, y in product(range(-radius * stride, radius * stride + 1, stride), repeat=2):
        other = shift_image(image, x, y)
        c2 = np.where(usable, ((other - image)[..., :3] ** 2).sum(axis=2), 0)
        color_square = (
            (color_variance + shift_image(color_variance[..., None], x, y)[..., 0]) / 2
            if sigmas.mutual
            else color_variance
        )
        exponent = (x * x + y * y) / sigmas.pixels**2 + c2 / color_square
        if guides and (x or y):
            position, normal = (guide[..., :3] for guide in guides)
            a = np.arccos((normal * shift_image(normal, x, y)).sum(axis=2).clip(-1, 1))
            position_delta = shift_image(position, x, y) - position
            h = (normal * position_delta).sum(axis=2) / np.linalg.norm(position_delta, axis=2)
            exponent = exponent + (a / sigmas.normal) ** 2 + (h / sigmas.plane) ** 2
        weight = np.where(is_finite_pixel(other), np.exp(-exponent / 2), 0)
        total += weight[..., None] * np.nan_to_num(other)
        weights += weight
    return total / np.maximum(weights, 1e-300)[..., None]


def run_gpu_filter(form, image, guides, sigmas):
    from luxar_blender.render.post.edge_aware import EdgeAwareFilter, GuideTextures

    guides = guides and GuideTextures(*map(upload_image, guides))
    edge_aware = EdgeAwareFilter()
    apply_filter = edge_aware.apply_bilateral if form == "bilateral" else edge_aware.apply_atrous
    return download_texture(apply_filter(upload_image(image), guides, sigmas))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("guided", "noise"), [(True, 0), (True, 3), (False, 3)])
@pytest.mark.parametrize("form", ["bilateral", "atrous"])
def test_edge_aware_filter_matches_reference(form, guided, noise, size):
    from luxar_blender.render.post.edge_aware import Sigmas, estimate_residual_noise

    sigmas = Sigmas(pixels=9, color=0.2, normal=0.3, plane=0.25, noise=noise, mutual=not guided)
    image, guides = (
        add_non_finite_pixels(make_noise_image(size)),
        guided and make_terrain_guides(size),
    )
    variance = noise**2 * compute_moments(image)[1][..., :3].sum(axis=2)
    if form == "bilateral":
        expected = compute_reference_bilateral(image, guides, sigmas, 16, 1, variance)
    else:
        expected = image
        for index, stride in enumerate((1, 2, 4, 8, 16)):
            residual_variance = variance * estimate_residual_noise(index) ** 2
            expected = compute_reference_bilateral(
                expected, guides, sigmas, 2, stride, residual_variance
            )
    np.testing.assert_allclose(
        run_gpu_filter(form, image, guides or None, sigmas), expected, rtol=2e-3
    )


def test_non_finite_guides_are_treated_as_background():
    from luxar_blender.render.post.edge_aware import Sigmas

    guides = tuple(map(add_non_finite_pixels, make_terrain_guides((21, 15))))
    result = run_gpu_filter(
        "atrous", make_uniform_image((0.3, 0.3, 0.3), (21, 15)), guides, Sigmas(pixels=5)
    )
    assert result[..., :3] == pytest.approx(0.3, rel=1e-5)


def run_reprojection(history, positions, previous, motion):
    from luxar_blender.render.post.temporal import reproject_history

    target = upload_image(np.zeros_like(history))
    reproject_history(
        upload_image(history), upload_image(positions), upload_image(previous), motion, target
    )
    return download_texture(target)


def compute_reference_reprojection(history, ids, previous_ids, u, v):
    """Interpolate finite pixels of the same id; -1 off screen or if their weight is below 0.25."""
    result = np.full(history.shape, -1.0)
    for object_id in np.unique(ids):
        usable = ((previous_ids == object_id) & is_finite_pixel(history))[..., None]
        weight = sample_bilinear(usable, u, v)
        mean = sample_bilinear(np.where(usable, history, 0), u, v) / np.maximum(weight, 1e-9)
        is_valid = (
            (ids == object_id)
            & (weight[..., 0] >= 0.25)
            & (abs(u - 0.5) < 0.5)
            & (abs(v - 0.5) < 0.5)
        )
        result[is_valid] = mean[is_valid]
    return result


def test_reprojection_follows_each_object_and_the_camera():
    from luxar_blender.render.post.temporal import compute_reprojection_matrix

    size = (37, 45)
    history, positions = add_non_finite_pixels(make_noise_image(size)), make_terrain_guides(size)[0]
    positions[..., 3] *= 300
    positions[:3, :, 3] = 7  # has no matrix
    view = make_perspective_view(size, eye=(0.6, 0.4, 1.3), target=(0.5, 0.5, 0))
    camera = view.projection @ view.world_to_view
    matrix, previous_matrix = np.diag([2.0, 2, 2, 1]), np.diag([1.9, 2.1, 2, 1])
    previous_matrix[:3, 3] = 0.07, -0.11, 0
    motion = {300: camera, 600: compute_reprojection_matrix(matrix, previous_matrix, camera)}

    points = np.dstack([positions[..., :3], np.ones(size[::-1])])
    previous_points = np.where(
        positions[..., 3:] == 600, points @ np.linalg.inv(matrix).T @ previous_matrix.T, points
    )
    clip = previous_points @ camera.T
    u, v = (0.5 * clip[..., axis] / clip[..., 3] + 0.5 for axis in (0, 1))
    expected = compute_reference_reprojection(history, positions[..., 3], positions[..., 3], u, v)
    expected[:3] = -1
    assert 0.1 < (expected[..., 3] < 0).mean() < 0.6
    np.testing.assert_allclose(
        run_reprojection(history, positions, positions, motion), expected, rtol=2e-3
    )


@pytest.mark.parametrize("size", SIZES)
def test_reprojection_follows_vectors(size):
    from luxar_blender.render.post.temporal import MotionVectors

    history, positions = add_non_finite_pixels(make_noise_image(size)), make_terrain_guides(size)[0]
    vectors = np.random.default_rng(1).normal(0, 3, history.shape)
    u, v = get_pixel_centers(size) + np.moveaxis(vectors[..., :2] / size, 2, 0)
    expected = compute_reference_reprojection(
        history, positions[..., 3], positions[::-1, :, 3], u, v
    )
    vectors[0, 1], expected[0, 1] = np.nan, -1
    actual = run_reprojection(
        history, positions, positions[::-1], MotionVectors(upload_image(vectors))
    )
    np.testing.assert_allclose(actual, expected, rtol=2e-3)


@pytest.mark.parametrize("size", SIZES)
def test_accumulation_clamps_history_and_blends_current_frame(size):
    from luxar_blender.render.post.temporal import accumulate_history

    image, history = (
        add_non_finite_pixels(make_noise_image(size)),
        make_noise_image(size, seed=1) * np.float32([3, 1, 0.1, 1]),
    )
    history[::3, ::2] = -1
    target = upload_image(np.zeros_like(history))
    accumulate_history(upload_image(image), upload_image(history), 0.7, target)

    mean, variance = compute_moments(image)
    current, margin = (
        np.where(is_finite_pixel(image)[..., None], image, mean),
        0.7 * np.sqrt(variance),
    )
    clamped = history.clip(np.minimum(mean - margin, current), np.maximum(mean + margin, current))
    expected = np.where(history[..., 3:] < 0, current, 0.8 * clamped + 0.2 * current)
    np.testing.assert_allclose(download_texture(target), expected, rtol=1e-3, atol=1e-5)
