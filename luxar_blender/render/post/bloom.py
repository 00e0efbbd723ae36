"""Bloom: a mip pyramid of the bright pixels, upsampled and summed.

The pyramid always has the size that it has for an image of 1080 rows. That keeps the radius
proportional to the image, and lets a tiled render fill it tile by tile.
"""

import math

from ..device.layouts import pack_vector
from ..device.programs import get_program
from ..device.textures import Texture, TexturePool
from ..inputs.frame import Region
from ..inputs.regions import Size
from .post_process_plan import PostProcessPlan
from .texture_region import TextureRegion, enable_bilinear

_MIN_SIDE = 4
_MAX_SIDE = 8192


def _get_downscale_factor(plan: PostProcessPlan) -> float:
    """Return the number of supersampled pixels per base level texel, along one axis."""
    return max(2 * plan.pixel_ratio, max(plan.supersampled_size) / _MAX_SIDE)


def _get_base_size(plan: PostProcessPlan) -> Size:
    downscale = _get_downscale_factor(plan)
    # The epsilon keeps 1080 / 2 rows from rounding down to 539.
    width, height = (max(int(side / downscale + 1e-6), 1) for side in plan.supersampled_size)
    return width, height


def get_margin(plan: PostProcessPlan) -> int:
    """Return how many supersampled pixels `Bloom.prefilter_tile` reads outside its tile."""
    sides = zip(plan.supersampled_size, _get_base_size(plan), strict=True)
    return math.ceil(1.5 * max(side / texels for side, texels in sides)) + 1


class Bloom:
    def __init__(self) -> None:
        self._texture_pool = TexturePool()

    def prefilter_tile(self, source: TextureRegion, tile: Region, plan: PostProcessPlan) -> None:
        """Threshold and downsample `tile` of the supersampled image into the base level."""
        (width, height), (columns, rows) = plan.supersampled_size, _get_base_size(plan)
        left, right = tile[0] * columns // width, (tile[0] + tile[2]) * columns // width
        bottom, top = tile[1] * rows // height, (tile[1] + tile[3]) * rows // height
        taps = math.ceil(_get_downscale_factor(plan))
        get_program("post/bloom_prefilter.glsl", FOUR_TAPS=taps == 2).run(
            right - left,
            top - bottom,
            source=enable_bilinear(source.texture),
            target=self._texture_pool.get("level 0", (columns, rows)),
            written_texels=pack_vector("written_texels", first=(left, bottom), end=(right, top)),
            placement=pack_vector(
                "placement",
                texel_size=(width / columns, height / rows),
                source_origin=source.region[:2],
            ),
            extent=source.region[2:],
            threshold=plan.config.bloom_threshold,
            taps=taps,
        )

    def blur_pyramid(self, plan: PostProcessPlan) -> Texture:
        """Return the bloom texture of the full image. All tiles must have been prefiltered."""
        down, up = get_program("post/bloom_down.glsl"), get_program("post/bloom_up.glsl")
        size = _get_base_size(plan)
        levels = [enable_bilinear(self._texture_pool.get("level 0", size))]
        while len(levels) < plan.config.bloom_levels and min(size) // 2 >= _MIN_SIDE:
            size = (size[0] // 2, size[1] // 2)
            levels.append(enable_bilinear(self._texture_pool.get(f"level {len(levels)}", size)))
            down.run(*size, source=levels[-2], target=levels[-1])
        bloom = levels.pop()
        while levels:
            level = levels.pop()
            size = (level.width, level.height)
            total = enable_bilinear(self._texture_pool.get(f"sum {len(levels)}", size))
            up.run(*size, level=level, coarser=bloom, target=total, radius=plan.config.bloom_radius)
            bloom = total
        return bloom
