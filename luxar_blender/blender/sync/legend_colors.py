"""The colours that stand for a node in a legend and in a colour bar."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ...core.geometry import Geometry, Mesh
from ...core.style import ACCUMULATING_MODES, Style
from ...store.analysis.shading import apply_colormap, compute_element_colors
from ...store.pieces import Piece
from ..common.working_space import from_working_space
from ..data.inheritance import ResolvedObject
from ..physical.meshes import COLOR_ATTRIBUTE
from ..physical.shading import get_proxy_style

type LinearColors = NDArray[np.float32]

_SWATCH_COLOR_COUNT = 6
_SAMPLE_COUNT = 40 * _SWATCH_COLOR_COUNT
_swatch_cache: WeakKeyDictionary[Geometry, tuple[Style, LinearColors]] = WeakKeyDictionary()


class ColorScale(NamedTuple):
    colors: bytes
    """Linear RGB triples of 32-bit floats, from the window's minimum to its maximum."""
    window: tuple[float, float]
    unit: str
    is_accumulating: bool


def compute_swatch(resolved: ResolvedObject, parts: Iterable[tuple[Piece, Geometry]]) -> bytes:
    """Return the colours of the largest visible part, as in `ColorScale`; empty if none."""
    visible = [part for part in parts if _is_visible(resolved.get_style(part[0]))]
    if not visible:
        return b""
    piece, geometry = max(visible, key=lambda part: part[1].count)
    return _get_swatch_colors(geometry, resolved.get_style(piece)).astype("f4").tobytes()


def compute_physical_swatch(resolved: ResolvedObject, mesh: Any) -> bytes:
    """Like `compute_swatch`, for the Blender mesh of a physical node."""
    attribute, style = mesh.color_attributes.get(COLOR_ATTRIBUTE), get_proxy_style(resolved)
    if not (attribute and len(mesh.polygons) and _is_visible(style)):
        return b""
    indices = np.linspace(0, len(attribute.data) - 1, _SAMPLE_COUNT).astype(int).tolist()
    colors = np.array([attribute.data[index].color[:3] for index in indices], "f4")
    samples = Mesh(
        positions=np.zeros_like(colors),
        faces=np.zeros((0, 3), "u4"),
        colors=from_working_space(colors),
    )
    return _get_swatch_colors(samples, style).astype("f4").tobytes()


def find_color_scale(resolved: ResolvedObject, pieces: Iterable[Piece]) -> ColorScale | None:
    """Return the colormap of the first visible piece that has one."""
    for piece in pieces:
        if (style := resolved.get_style(piece)).colormap is not None and _is_visible(style):
            return ColorScale(
                colors=_sample_colormap(style, 256).astype("f4").tobytes(),
                window=style.window,
                unit=str(piece.leaf.attributes.values.get("amplitude_unit") or ""),
                is_accumulating=style.blending_mode in ACCUMULATING_MODES,
            )
    return None


def _is_visible(style: Style) -> bool:
    """Return False for a style that changes no pixel: transparent, or black and additive."""
    is_black = style.colormap is None and style.intensity <= 0 and style.offset <= 0
    return style.opacity > 0 and not (is_black and style.blending_mode in ("additive", "max"))


@lru_cache(maxsize=256)
def _sample_colormap(style: Style, count: int) -> LinearColors:
    centres = (np.arange(count) + 0.5) / count
    return apply_colormap(np.interp(centres, (0, 1), style.window), style)


def _get_swatch_colors(geometry: Geometry, style: Style) -> LinearColors:
    """Return the single colour of `geometry`, or a few representative colours."""
    if _swatch_cache.get(geometry, (None,))[0] is not style:
        if style.colormap is not None:
            colors = _sample_colormap(style, 32)
        else:
            colors = _compute_representative_colors(geometry, style)
        hues = colors / np.maximum(colors.max(axis=1, keepdims=True), 1e-9)
        hues = hues[colors.max(axis=1) > 0.2 * colors.max()]
        if len(hues) and np.ptp(hues, axis=0).max() < 0.1:
            # Tone mapping would desaturate pure colours at full intensity.
            colors = hues.mean(axis=0, keepdims=True) * min(0.5, max(colors.max(), 0.25))
        _swatch_cache[geometry] = style, colors
    return _swatch_cache[geometry][1]


def _compute_representative_colors(geometry: Geometry, style: Style) -> LinearColors:
    if isinstance(geometry, Mesh) and geometry.texture:
        return np.full((1, 3), 0.5, np.float32)
    rows = np.linspace(0, geometry.vertex_count - 1, _SAMPLE_COUNT).astype(int)
    sample, indices = geometry.gather(rows)
    colors = compute_element_colors(sample, style, np.resize(indices, len(rows)))
    red, green, blue = colors.T
    by_hue = colors[np.argsort(np.arctan2(3**0.5 * (green - blue), 2 * red - green - blue))]
    means = by_hue.reshape(_SWATCH_COLOR_COUNT, -1, 3).mean(axis=1)
    return means * np.float32(0.5 / (means.max() or 1))
