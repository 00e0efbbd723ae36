"""The filter stack, which works on the HDR image before bloom.

The blurs and the median clamp at the edges, and count NaN and infinite values as 0. `scale` is
the number of image pixels to one pixel of a filter's radius.
"""

from collections.abc import Sequence

from ..device.programs import get_program
from ..device.textures import Texture, TexturePool
from ..inputs.output_settings import Filter
from .bands import run_in_bands
from .edge_aware import EdgeAwareFilter, GuideSource
from .texture_region import get_ping_pong_target, get_texture_dimensions

EDGE_AWARE_KINDS = ("bilateral", "atrous")
"""The kinds that use guides."""

_GAUSSIAN_CUTOFF = 4
"""In standard deviations."""
_VARIANCE_RADIUS = 3
"""Radius of the neighbourhood in which the edge-aware filters estimate the variance."""
_MEDIAN_ITERATIONS = 32
"""A generous estimate: each iteration at least halves the range of the candidates."""


def get_stack_radius(stack: Sequence[Filter], scale: float) -> int:
    """Return the support radius of the whole `stack`, in pixels."""
    return sum(_get_filter_radius(entry, scale) for entry in stack)


def _get_filter_radius(entry: Filter, scale: float) -> int:
    match entry.kind:
        case "box":
            return round((entry.radius + 0.5) * scale - 0.5)
        case "gaussian":
            return round(_GAUSSIAN_CUTOFF * entry.radius * scale)
        case "median":
            return entry.radius * _get_tap_stride(scale)
        case "bilateral":
            return (entry.radius + _VARIANCE_RADIUS) * _get_tap_stride(scale)
        case _:
            strides = 2 ** entry.radius.bit_length() - 1
            return (2 * strides + _VARIANCE_RADIUS) * _get_tap_stride(scale)


def _get_tap_stride(scale: float) -> int:
    """Return the tap spacing of non-separable filters, which makes their cost scale-independent."""
    return max(round(scale), 1)


class FilterStackPass:
    def __init__(self) -> None:
        self._texture_pool = TexturePool()
        self._edge_aware = EdgeAwareFilter()

    def apply(
        self,
        source: Texture,
        stack: Sequence[Filter],
        scale: float = 1,
        guides: GuideSource | None = None,
    ) -> Texture:
        """Return the filtered image, valid until the next call."""
        for entry in stack:
            if entry.kind in EDGE_AWARE_KINDS:
                source = self._edge_aware.denoise(
                    source,
                    guides,
                    full=entry.kind == "bilateral",
                    sparse=True,
                    radius=entry.radius,
                    spacing=_get_tap_stride(scale),
                )
            elif entry.kind == "median":
                source = self._apply_median(source, entry, scale)
            else:
                source = self._apply_blur(source, entry, scale)
        return source

    def _apply_median(self, source: Texture, entry: Filter, scale: float) -> Texture:
        target = get_ping_pong_target(self._texture_pool, source)
        window_taps = (2 * entry.radius + 1) ** 2
        run_in_bands(
            get_program("filters/median.glsl"),
            *get_texture_dimensions(source),
            window_taps * (1 + min(window_taps, _MEDIAN_ITERATIONS)),
            source=source,
            target=target,
            radius=entry.radius,
            stride=_get_tap_stride(scale),
        )
        return target

    def _apply_blur(self, source: Texture, entry: Filter, scale: float) -> Texture:
        width, height = get_texture_dimensions(source)
        blur = get_program("filters/blur.glsl", GAUSSIAN=entry.kind == "gaussian")
        radius = _get_filter_radius(entry, scale)
        kernel = {"radius": radius, "sigma": entry.radius * scale}
        # Each invocation writes four pixels.
        for axis, counts in (
            ((1, 0), (-(-width // 4), height)),
            ((0, 1), (width, -(-height // 4))),
        ):
            target = get_ping_pong_target(self._texture_pool, source)
            run_in_bands(
                blur, *counts, 2 * radius + 4, source=source, target=target, axis=axis, **kernel
            )
            source = target
        return source
