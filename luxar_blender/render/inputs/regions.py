"""Pixel rectangle arithmetic, for render regions and tiled rendering."""

import math
from collections.abc import Callable, Iterator

from ...errors import RenderError
from .frame import Region

type Size = tuple[int, int]

_MIN_TILE_SIDE = 64


def clamp_region(left: float, bottom: float, right: float, top: float, size: Size) -> Region:
    """Return the pixels that a rectangle overlaps in an image of `size`, or else the nearest."""
    x = min(max(math.floor(left), 0), size[0] - 1)
    y = min(max(math.floor(bottom), 0), size[1] - 1)
    width = min(math.ceil(right), size[0]) - x
    height = min(math.ceil(top), size[1]) - y
    return x, y, max(width, 1), max(height, 1)


def expand_region(region: Region, margin: float, size: Size) -> Region:
    """Return `region` expanded by `margin` and clamped to `size`."""
    x, y, width, height = region
    return clamp_region(x - margin, y - margin, x + width + margin, y + height + margin, size)


def rescale_region(region: Region, size: Size, new_size: Size) -> Region:
    """Return the pixels that cover `region` after resizing the image to `new_size`."""
    x, y, width, height = region
    return clamp_region(
        x * new_size[0] / size[0],
        y * new_size[1] / size[1],
        (x + width) * new_size[0] / size[0],
        (y + height) * new_size[1] / size[1],
        new_size,
    )


def split_region(region: Region, fits: Callable[[Region], bool]) -> Iterator[Region]:
    """Bisect `region` recursively until `fits` accepts every tile."""
    x, y, width, height = region
    if fits(region):
        yield region
    elif max(width, height) <= _MIN_TILE_SIDE:
        raise RenderError(
            "the lens distortion or the filters reach too far for a picture of this size: "
            "weaken them, or render a smaller picture"
        )
    elif width > height:
        yield from split_region((x, y, width // 2, height), fits)
        yield from split_region((x + width // 2, y, width - width // 2, height), fits)
    else:
        yield from split_region((x, y, width, height // 2), fits)
        yield from split_region((x, y + height // 2, width, height - height // 2), fits)
