"""Chooses white or black annotations to contrast with the background."""

import numpy as np
from numpy.typing import NDArray

from ...core import srgb
from ...core.viewer_config import ViewerConfig, hex_to_linear

MID_GREY = 0.18
"""Annotations are black over anything brighter than this, in linear light."""
_LUMINANCE_WEIGHTS = np.array([0.2126, 0.7152, 0.0722])


def has_light_background(config: ViewerConfig, is_inverted: bool) -> bool:
    """Return whether the background of a Luxar image is brighter than `MID_GREY`."""
    luminance = _LUMINANCE_WEIGHTS @ hex_to_linear(config.background_color) * 2**config.exposure
    return bool(luminance + config.global_offset > MID_GREY) != is_inverted


def is_light_backdrop(pixels: NDArray[np.float32], film_luminance: float) -> bool:
    """Return whether sRGB `pixels` exceed `MID_GREY`. Transparency has `film_luminance`."""
    luminance = srgb.srgb_to_linear(pixels[..., :3].clip(0, 1)) @ _LUMINANCE_WEIGHTS
    return bool((luminance + (1 - pixels[..., 3]) * film_luminance).mean() > MID_GREY)
