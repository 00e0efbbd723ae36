"""Applies a style's colour, size factor and value range to converted geometry."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...core.geometry import Geometry, Lines, Points, Splats
from ...core.style import ACCUMULATING_MODES, Style
from ...store.analysis.shading import is_in_value_range
from ...store.model.colors import as_floats
from ..common.primitives import get_traits
from .cutting import select_elements

_SIZE_FIELDS = {Points: "radii", Lines: "widths", Splats: "cholesky"}


def scale_elements[T: Geometry](geometry: T, style: Style) -> T:
    """Return `geometry` with `style.size_scale` applied. Splats keep their peak brightness."""
    if style.size_scale == 1 or not (name := _SIZE_FIELDS.get(type(geometry))):
        return geometry
    factor = np.float32(style.size_scale)
    changes: dict[str, Any] = {name: getattr(geometry, name) * factor}
    if isinstance(geometry, Splats) and style.blending_mode in ACCUMULATING_MODES and factor:
        scalars = geometry.scalars if geometry.has_scalars else geometry.amplitudes
        changes |= {"scalars": scalars, "amplitudes": geometry.amplitudes / factor}
    return replace(geometry, **changes)


def apply_styling(geometry: Geometry, style: Style) -> Geometry:
    """Return the elements that `style` shows, with its size and colour."""
    if style.is_filtered:
        is_kept = np.broadcast_to(is_in_value_range(geometry, style), len(geometry.positions))
        if index_field := get_traits(geometry).index_field:
            is_kept = is_kept[getattr(geometry, index_field)].all(axis=1)
        geometry = select_elements(geometry, is_kept)
    if style.color is not None:
        colors = as_floats(geometry.colors).copy()
        colors[:, :3] = style.color
        geometry = replace(geometry, colors=colors)
    return scale_elements(geometry, style)
