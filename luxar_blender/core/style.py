"""How one leaf is coloured and blended, once inheritance and the user's edits are applied."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

type BlendingMode = Literal["additive", "luminous", "max", "normal", "opaque", "volumetric"]
ACCUMULATING_MODES = ("additive", "luminous", "volumetric")
"""The blending modes that accumulate colour along a ray."""

type Projection = Literal["max", "min", "mean", "volumetric", "isosurface", "slice"]


@dataclass(frozen=True, kw_only=True)
class VolumeStyle:
    """The attributes that only volumes have."""

    projection: Projection = "max"
    interpolation: Literal["linear", "nearest"] = "linear"
    iso_level: float | None = None
    """In the file's values; None for the middle of the window."""
    slice_position: float = 0.5
    """From the first voxel centre (0) to the last (1), along the slice's normal."""
    slice_tilt: float = 0.0
    """The angle from z to that normal, in degrees."""
    slice_azimuth: float = 0.0
    """The direction of the tilt, in degrees from x towards y."""


ALL_VALUES = (-math.inf, math.inf)
MIN_DEPTH_WRITE_OPACITY = 0.99
"""From this opacity, lines and meshes with normal blending write depth."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Style:
    """Effective render attributes.

    A leaf is colormapped if and only if `colormap` is set, which requires splats or scalars. Then
    `window` and `gamma` apply to the lookup, and `intensity` and `offset` are unused.
    """

    intensity: float = 1.0
    offset: float = 0.0
    gamma: float = 1.0
    opacity: float = 1.0
    absorption: float = 1.0
    display_gain: float = 1.0
    blending_mode: BlendingMode = "additive"
    layer_order: int | None = None
    miter: bool = True
    colormap: NDArray[np.uint8] | None = None
    """(256, 3). Reuse one array for equal tables: uploads are cached by array identity."""
    window: tuple[float, float] = (0.0, 1.0)
    """The values at the two ends of the colormap; they differ."""
    color: tuple[float, float, float] | None = None
    """Linear RGB that replaces the stored colours. It excludes a `colormap`."""
    size_scale: float = 1.0
    """Multiplies the radii of points, the widths of lines and the sigmas of splats."""
    value_range: tuple[float, float] = ALL_VALUES
    """Elements outside it are hidden. Without scalars, the value is the amplitude of a splat, and
    otherwise the largest channel of the stored colour."""
    volume: VolumeStyle | None = None
    """Set for a volume, whose colormap holds sRGB-encoded colours rather than linear ones."""

    @property
    def is_filtered(self) -> bool:
        return self.value_range != ALL_VALUES
