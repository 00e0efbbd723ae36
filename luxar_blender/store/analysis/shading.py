"""The colours of elements on the CPU, for legends and converted geometry.

The renderer has the same formulas in shaders/scene/lib/color.glsl.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.geometry import Floats, Geometry, Splats
from ...core.srgb import srgb_to_linear
from ...core.style import Style
from ..model.colors import as_floats


def take_rows(attribute: NDArray[Any], rows: NDArray[np.int64]) -> NDArray[Any]:
    """Return `rows` of an attribute. An attribute with a single row is broadcast."""
    return attribute.take(rows, axis=0, mode="clip")


def get_colormap_scalars(geometry: Geometry) -> Floats | None:
    """Return the values that a colormap is applied to."""
    if isinstance(geometry, Splats) and not geometry.has_scalars:
        return geometry.amplitudes
    return geometry.scalars


def is_in_value_range(geometry: Geometry, style: Style) -> NDArray[np.bool_]:
    """Return which positions `style.value_range` shows, or one value for all of them."""
    if (values := get_colormap_scalars(geometry)) is None:
        values = as_floats(geometry.colors)[:, :3].max(axis=1)
    low, high = style.value_range
    return (values >= low) & (values <= high)


def get_cholesky_matrices(splats: Splats, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the lower triangular (N, 3, 3) factors of the splats in `rows`."""
    factors = np.zeros((len(rows), 3, 3))
    factors[:, *np.tril_indices(3)] = take_rows(splats.cholesky, rows)
    return factors


def apply_colormap(values: NDArray[Any], style: Style) -> Floats:
    """Return the linear RGB that a style with a colormap gives to values."""
    assert style.colormap is not None
    low, high = style.window
    coordinates = 256 * ((values - low) / (high - low)).clip(0, 1) ** (1 / style.gamma) - 0.5
    channels = [np.interp(coordinates, np.arange(256), column / 255) for column in style.colormap.T]
    colors = np.stack(channels, axis=1)
    return (srgb_to_linear(colors) if style.volume else colors).astype(np.float32)


def compute_element_colors(geometry: Geometry, style: Style, rows: NDArray[np.int64]) -> Floats:
    """Return the linear RGB of the positions in `rows`."""
    if style.colormap is not None and (scalars := get_colormap_scalars(geometry)) is not None:
        return apply_colormap(take_rows(scalars, rows), style)
    colors = as_floats(take_rows(geometry.colors, rows))[:, :3]
    if style.color is not None:
        colors = np.full_like(colors, style.color)
    return (colors * style.intensity + style.offset).clip(0) ** np.float32(1 / style.gamma)
