"""Identifies the items that are drawn as 3D Gaussian Splatting (3DGS) draws them.

They get batches of their own, because 3DGS blends sRGB-encoded colours. Within a batch, the splats
of all captures are sorted together.
"""

from ...core.geometry import Splats
from ..inputs.frame import DrawItem

_DEFINES = {None: 0, "classic": 1, "antialiased": 2}


def get_capture_define(item: DrawItem) -> int:
    """Return CAPTURE of shaders/scene/primitives/splat.glsl; 0 for any other item."""
    geometry = item.geometry
    if isinstance(geometry, Splats) and item.style.blending_mode in ("normal", "volumetric"):
        return _DEFINES[geometry.capture_model]
    return 0
