"""The spatio-temporal denoiser for path-traced frames."""

from dataclasses import dataclass

from ..device.programs import get_program, reset_texture_bindings
from ..device.textures import Texture, TexturePool
from .edge_aware import EdgeAwareFilter, GuideSource
from .temporal import Motion, TemporalAccumulator
from .texture_region import get_texture_dimensions

_PIXEL_FILTER_SIGMA = 0.53
"""A Gaussian about as wide as Cycles' default filter."""


@dataclass(frozen=True, kw_only=True)
class NoisyFrame:
    """A noisy frame and its guide buffers."""

    color: Texture
    guides: GuideSource
    motion: Motion | None = None
    """Relative to the previous frame; None for the first frame and after a cut."""
    albedo: Texture | None = None
    aliased: bool = False
    """Each pixel has a single sample, so edges are jagged."""


class Denoiser:
    """Denoises the frames of a sequence, in order. `full` selects quality over speed."""

    def __init__(self, *, full: bool = False) -> None:
        self._is_full_quality = full
        self._texture_pool, self._edge_aware, self._history = (
            TexturePool(),
            EdgeAwareFilter(),
            TemporalAccumulator(),
        )

    def denoise(self, frame: NoisyFrame) -> Texture:
        """Return the denoised frame, valid until the next call."""
        reset_texture_bindings()
        color = (
            frame.color
            if frame.albedo is None
            else self._apply_albedo(frame.color, frame, divide=True)
        )
        color = self._edge_aware.denoise(color, frame.guides, full=self._is_full_quality)
        color = self._history.add_frame(color, frame.guides.position, frame.motion)
        color = self._apply_albedo(color, frame, divide=False)
        if frame.aliased:
            color = self._edge_aware.apply_blur(color, _PIXEL_FILTER_SIGMA)
        return color

    def _apply_albedo(self, color: Texture, frame: NoisyFrame, *, divide: bool) -> Texture:
        target = self._texture_pool.get("albedo", get_texture_dimensions(color))
        get_program(
            "denoise/albedo.glsl", DEMODULATE=divide, TEXTURED=frame.albedo is not None
        ).run(
            *get_texture_dimensions(color),
            source=color,
            albedos=frame.albedo,
            original=frame.color,
            positions=frame.guides.position,
            target=target,
        )
        return target
