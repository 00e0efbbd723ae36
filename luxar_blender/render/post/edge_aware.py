"""The joint bilateral filter, in full and in its fast à-trous form."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from ..device.layouts import pack_vector
from ..device.programs import get_program
from ..device.textures import Texture, TexturePool
from .bands import run_in_bands
from .texture_region import count_dispatch_rows, get_ping_pong_target, get_texture_dimensions

FULL_RADIUS = 16
_ATROUS_RADIUS = 2
_TAP_COST = 3
"""The time of a guided tap, in taps of the box blur."""


class GuideSource(Protocol):
    """Guide buffers: the nearest surface at each pixel."""

    @property
    def position(self) -> Texture:
        """World position in xyz; the object id in w, or 0 for the background."""

    @property
    def normal(self) -> Texture: ...


class GuideTextures(NamedTuple):
    position: Texture
    normal: Texture


@dataclass(frozen=True, kw_only=True)
class Sigmas:
    """Standard deviations of the weight for each kind of difference: see edge_aware.glsl."""

    pixels: float
    color: float = 1e-4
    normal: float = 0.25
    """In radians."""
    plane: float = 0.2
    noise: float = 0.0
    """Widens `color` by this many standard deviations of the 7 x 7 neighbourhood."""
    mutual: bool = False
    """Use the variance at both pixels. This is slower, but the symmetric weights conserve energy,
    so sparse data keeps its brightness."""


def estimate_residual_noise(pass_count: int) -> float:
    """Return the approximate fraction of white noise left after `pass_count` à-trous passes."""
    return 0.25 * 0.5**pass_count if pass_count else 1.0


class EdgeAwareFilter:
    """Results are valid until the next call. `spacing` scales tap offsets, for large images."""

    def __init__(self) -> None:
        self._texture_pool = TexturePool()

    def denoise(
        self,
        source: Texture,
        guides: GuideSource | None,
        *,
        full: bool,
        sparse: bool = False,
        radius: int = FULL_RADIUS,
        spacing: int = 1,
    ) -> Texture:
        """Run either filter with variance-adaptive sigmas, which suit any intensity range.

        `sparse` is for images in which many pixels are empty.
        """
        sigmas = Sigmas(
            pixels=spacing * (radius + 1) / (5 if full else 3),
            noise=4 if full and not sparse else 8,
            mutual=sparse,
        )
        return (self.apply_bilateral if full else self.apply_atrous)(
            source, guides, sigmas, radius, spacing
        )

    def apply_bilateral(
        self,
        source: Texture,
        guides: GuideSource | None,
        sigmas: Sigmas,
        radius: int = FULL_RADIUS,
        spacing: int = 1,
    ) -> Texture:
        """Run one pass over every pixel within `radius`."""
        variances = self._compute_variances(source, spacing) if sigmas.noise else None
        target = get_ping_pong_target(self._texture_pool, source)
        _run_filter_pass(source, target, guides, variances, sigmas, spacing, radius)
        return target

    def apply_atrous(
        self,
        source: Texture,
        guides: GuideSource | None,
        sigmas: Sigmas,
        radius: int = FULL_RADIUS,
        spacing: int = 1,
    ) -> Texture:
        """Run passes of 5 x 5 taps with strides 1, 2, 4... up to the radius."""
        variances = self._compute_variances(source, spacing) if sigmas.noise else None
        for index in range(radius.bit_length()):
            target = get_ping_pong_target(self._texture_pool, source)
            pass_sigmas = replace(sigmas, noise=sigmas.noise * estimate_residual_noise(index))
            _run_filter_pass(source, target, guides, variances, pass_sigmas, spacing << index, None)
            source = target
        return source

    def apply_blur(self, source: Texture, sigma: float) -> Texture:
        """Blur by about a pixel, in one pass with spatial weights only."""
        return self.apply_atrous(source, None, Sigmas(pixels=sigma, color=1e15), radius=1)

    def _compute_variances(self, source: Texture, stride: int) -> Texture:
        variances = self._texture_pool.get("variances", get_texture_dimensions(source), "R32F")
        get_program("denoise/neighbourhood.glsl", VARIANCE=True).run(
            source.width,
            count_dispatch_rows(source, stride),
            source=source,
            variances=variances,
            stride=stride,
        )
        return variances


def _run_filter_pass(
    source: Texture,
    target: Texture,
    guides: GuideSource | None,
    variances: Texture | None,
    sigmas: Sigmas,
    stride: int,
    radius: int | None,
) -> None:
    """Run one pass; if `radius` is None, the unrolled 5 x 5 variant."""
    program = get_program(
        "denoise/edge_aware.glsl",
        SPARSE=radius is None,
        GUIDED=guides is not None,
        ADAPTIVE=variances is not None,
        MUTUAL=sigmas.mutual,
    )
    tap_radius = radius or _ATROUS_RADIUS
    run_in_bands(
        program,
        source.width,
        count_dispatch_rows(source, stride),
        _TAP_COST * (2 * tap_radius + 1) * (2 * tap_radius + 4),
        source=source,
        positions=guides and guides.position,
        normals=guides and guides.normal,
        variances=variances,
        target=target,
        sigmas=pack_vector("sigmas", **vars(sigmas)),
        tolerance=sigmas.noise,
        stride=stride,
        radius=radius or 0,
    )
