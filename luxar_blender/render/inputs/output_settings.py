"""Output settings beyond Luxar's viewer configuration. Importing this needs no GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.viewer_config import ViewerConfig
from ...errors import LuxarError
from .frame import DrawItem, Region


class FilterKind(NamedTuple):
    label: str
    tooltip: str
    default_radius: int
    max_radius: int


FILTER_KINDS = {
    "box": FilterKind("Box Blur", "Mean over a square", 4, 256),
    "gaussian": FilterKind("Gaussian", "Smooth blur; the radius is its standard deviation", 2, 64),
    "median": FilterKind("Median", "Removes specks and keeps edges", 1, 5),
    "bilateral": FilterKind("Denoise", "Edge-aware smoothing, in full quality", 16, 16),
    "atrous": FilterKind("Fast Denoise", "Edge-aware smoothing in a few sparse passes", 16, 16),
}
"""Saved files store indices into this dict: append new kinds at the end."""

MAX_FILTERS = 8


@dataclass(frozen=True)
class Filter:
    """A filter stack entry. `radius` is in pixels of an image of up to 1080 rows."""

    kind: str
    radius: int

    def __post_init__(self) -> None:
        max_radius = _get_filter_kind(self.kind).max_radius
        if not 1 <= self.radius <= max_radius:
            raise LuxarError(
                f"the radius of a {self.kind} filter is 1 to {max_radius}, not {self.radius}"
            )

    def __str__(self) -> str:
        return f"{self.kind}:{self.radius}"


def _get_filter_kind(name: str) -> FilterKind:
    if name not in FILTER_KINDS:
        raise LuxarError(f"unknown filter {name!r}: choose from {', '.join(FILTER_KINDS)}")
    return FILTER_KINDS[name]


def parse_filters(text: str) -> tuple[Filter, ...]:
    """Parse a stack such as `box:4,median:1`. An omitted radius takes the kind's default."""
    stack = []
    for entry in filter(None, map(str.strip, text.lower().split(","))):
        name, _, radius = map(str.strip, entry.partition(":"))
        kind = _get_filter_kind(name)
        if radius and not radius.isdecimal():
            raise LuxarError(f"the radius of a {name} filter is a whole number, not {radius!r}")
        stack.append(Filter(name, int(radius or kind.default_radius)))
    if len(stack) > MAX_FILTERS:
        raise LuxarError(f"the stack holds at most {MAX_FILTERS} filters, not {len(stack)}")
    return tuple(stack)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A split screen whose left side shows the image without filters and denoiser."""

    position: float = 0.5
    """Divider position, from 0 (left) to 1 (right)."""
    items: tuple[DrawItem, ...] | None = None
    """Replacement items for the left side, to compare render attributes."""
    config: ViewerConfig | None = None
    """Replacement settings for the left side; they also disable its inversion."""
    separates_volumes: bool = False
    """Instead, show the volumes on the left and all other data on the right."""


@dataclass(frozen=True, kw_only=True)
class DraftQuality:
    """Reduced quality for a moving viewport. Never used in final renders."""

    downscale: int = 1
    """The scene is drawn at 1 / `downscale` of the resolution, then upscaled."""
    element_stride: int = 1
    """One in `element_stride` elements is drawn, resampled in each frame."""
    denoise: bool = True


@dataclass(frozen=True, eq=False, kw_only=True)
class HoldoutMask:
    """Holdouts given per pixel instead of as triangles. Both images have the view's size."""

    distances: NDArray[np.float32]
    """View-space depth of the nearest holdout; finite wherever `coverage` is above 0."""
    coverage: NDArray[np.float32]
    """The fraction of the data behind that depth that is hidden."""


@dataclass(frozen=True, kw_only=True)
class OutputSettings:
    """The output settings that `ViewerConfig` does not cover."""

    transparent: bool = False
    """Omit the background, for compositing."""
    smooth_holdouts: bool = False
    """Anti-alias the edges of holdouts."""
    smooth_solids: bool = False
    """Anti-alias the edges of solids."""
    holdout_masks: tuple[HoldoutMask, ...] = ()
    """In each pixel, from the nearest to the farthest. Their transmittances multiply."""
    seed: int = 0
    """Seeds the detector noise: pass the frame number."""
    filters: tuple[Filter, ...] = ()
    invert: bool = False
    keep_hues: bool = True
    """Inverting changes only the lightness."""
    mark_clipped: bool = False
    """Mark saturated pixels red, and pixels clipped to black by the offset blue."""
    comparison: Comparison | None = None
    draft: DraftQuality | None = None
    annotations: Callable[[Region, Any], Any] | None = None
    """Takes a region and its display texture. Returns an overlay texture, sRGB-encoded and then
    premultiplied, or None. Called once per output tile of a `TiledResult`."""
