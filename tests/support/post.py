"""Post-processing of arrays, and NumPy references for it. Images are bottom row first."""

import numpy as np
from scipy import ndimage

from luxar_blender.core.viewer_config import ViewerConfig
from luxar_blender.render.inputs.output_settings import OutputSettings


def upload_image(image):
    from luxar_blender.render.device import textures

    image = np.ascontiguousarray(image, "f4")
    return textures.create_texture(image.shape[1::-1], "RGBA32F", image)


def download_texture(texture):
    from luxar_blender.render.device import textures

    return textures.read_texture(texture)


def make_uniform_image(color, size=(3, 2)):
    return np.tile(np.float32([*color, 1][:4]), (size[1], size[0], 1))


def make_noise_image(size, seed=0):
    """Return opaque HDR noise over several orders of magnitude."""
    image = np.random.default_rng(seed).lognormal(-3, 1.5, (size[1], size[0], 4)).astype("f4")
    image[..., 3] = 1
    return image


def add_non_finite_pixels(image):
    """Return a copy with NaN and infinite values, including in the corners."""
    image = image.copy()
    image[0, 0, :3] = np.nan
    image[-1, -1, 1] = np.inf
    image[len(image) // 2, image.shape[1] // 2, :3] = (np.inf, -np.inf, np.nan)
    return image


def compute_bloom(image, plan):
    from luxar_blender.render.post.bloom import Bloom
    from luxar_blender.render.post.texture_region import TextureRegion

    bloom, region = Bloom(), (0, 0, *plan.supersampled_size)
    bloom.prefilter_tile(TextureRegion(upload_image(image), region), region, plan)
    return bloom.blur_pyramid(plan)


def post_process_image(image, output_settings=OutputSettings(), ratio=1, **settings):
    """Return the post-processed result of an HDR image."""
    from luxar_blender.render.device.textures import TexturePool
    from luxar_blender.render.pipeline.render_result import ResidentResult
    from luxar_blender.render.post.post_process_plan import PostProcessPlan
    from luxar_blender.render.post.post_processor import PostProcessor
    from luxar_blender.render.post.texture_region import TextureRegion

    config = ViewerConfig(**settings)
    factor = config.ssaa_multiplier if config.ssaa_enabled else 1
    size = (round(image.shape[1] / factor), round(image.shape[0] / factor))
    plan, window, processor = (
        PostProcessPlan(config, output_settings, size, ratio),
        (0, 0, *size),
        PostProcessor(),
    )
    bloom = compute_bloom(image, plan) if config.bloom_enabled else None
    inputs = (
        TextureRegion(upload_image(image), (0, 0, *plan.supersampled_size)),
        bloom,
        window,
        plan,
    )
    return ResidentResult(
        window,
        processor.render_display(*inputs),
        lambda: processor.render_hdr(*inputs),
        TexturePool(),
    )


def encode_srgb(linear):
    linear = np.maximum(linear, 0)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def get_pixel_centers(size):
    """Return the u and v of each pixel centre."""
    return np.meshgrid(*((np.arange(side) + 0.5) / side for side in size))


def sample_bilinear(image, u, v):
    coordinates = [v * image.shape[0] - 0.5, u * image.shape[1] - 0.5]
    channels = np.moveaxis(image.astype(float), -1, 0)
    return np.dstack(
        [ndimage.map_coordinates(c, coordinates, order=1, mode="nearest") for c in channels]
    )


def smoothstep(low, high, value):
    t = np.clip((value - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)
