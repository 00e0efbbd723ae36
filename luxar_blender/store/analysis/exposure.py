"""Automatic exposure for a standalone splat fit, whose amplitudes are raw counts."""

import math

import numpy as np
from numpy.typing import NDArray

from ...core.geometry import Splats
from ...core.style import Style
from ..model.appearance import get_authored_chain
from ..model.bounds import transform_points
from ..model.colors import as_floats
from ..model.nodes import RenderAttributes, SceneNode
from ..model.source import SceneSource
from ..pieces import pieces, select_coarsest_level
from ..streaming.cache import SliceCache
from .shading import get_cholesky_matrices

_TARGET_HIGHLIGHT = 1.0
"""The target value of the brightest pixels: under ACES, a light grey that keeps its detail."""
_PERCENTILE = 99.9
_SAMPLE_COUNT = 200_000
_GRID_SIZE = 96
_ADDITIVE_MODES = ("additive", "luminous")


def suggest_look(
    store: SceneSource, node: SceneNode, cache: SliceCache | None = None
) -> RenderAttributes:
    """Return an object's render attributes with the opacity that exposes its splats correctly.

    Opacity only attenuates. For a fit that is too faint, `suggest_exposure` gives the gain.
    """
    gain = _compute_gain(store, node, cache)
    return node.look._replace(opacity=node.look.opacity * gain) if gain < 1 else node.look


def suggest_exposure(store: SceneSource, node: SceneNode, cache: SliceCache | None = None) -> float:
    """Return the scene's exposure, in stops, to go with `suggest_look`."""
    return min(max(math.log2(_compute_gain(store, node, cache)), 0.0), 10.0)


def _compute_gain(store: SceneSource, node: SceneNode, cache: SliceCache | None) -> float:
    """Return the gain that brings the initial slice's highlights, viewed along Z, to the target."""
    cache = cache or SliceCache(0)
    leaf_pieces = pieces(node, store.initial_slice.displayed, select_coarsest_level)
    generator = np.random.default_rng(0)
    sample_positions, sample_weights = [], []
    peaks: list[float] = []
    for piece in leaf_pieces:
        splats = cache.get(store.build_query(piece.leaf))
        style = piece.get_style(get_authored_chain(node))
        if not isinstance(splats, Splats) or not splats.count:
            continue
        count = max(_SAMPLE_COUNT // len(leaf_pieces), 1000)
        total = splats.count
        rows = np.arange(total) if total <= count else generator.integers(total, size=count)
        weight, (splats, rows) = total / len(rows), splats.gather(rows)
        if not len(rows):
            continue
        peak = _compute_peaks(splats, style, rows)
        if style.blending_mode not in _ADDITIVE_MODES:
            peaks.append(float(np.percentile(peak, _PERCENTILE)))
            continue
        # Monte Carlo estimate: splats are sampled in proportion to their total energy.
        factors = piece.matrix[:3, :3] @ get_cholesky_matrices(splats, rows)
        energy = peak * np.abs(np.linalg.det(factors)) * (2 * np.pi) ** 1.5
        if not 0 < energy.sum() < np.inf:
            continue
        indices = generator.choice(len(rows), count, p=energy / energy.sum())
        centers = transform_points(splats.positions[rows[indices]], piece.matrix)
        offsets = np.einsum("nij,nj->ni", factors[indices], generator.normal(size=(count, 3)))
        sample_positions.append((centers + offsets)[:, :2])
        sample_weights.append(np.full(count, energy.sum() * weight / count))
    if sample_positions:
        peaks.append(
            _estimate_highlight(np.concatenate(sample_positions), np.concatenate(sample_weights))
        )
    brightest = float(max(peaks, default=0.0))
    return _TARGET_HIGHLIGHT / brightest if 0 < brightest < math.inf else 1.0


def _compute_peaks(splats: Splats, style: Style, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return the maximum channel at the centre of the splats in `rows`."""
    amplitudes = splats.amplitudes.take(rows, mode="clip").astype(np.float64)
    if style.colormap is None:
        colors = splats.colors.take(rows, axis=0, mode="clip")[:, :3].max(axis=1)
        graded = as_floats(colors) * style.intensity + style.offset
        brightness = graded.clip(0) ** (1 / style.gamma)
    else:
        position = np.interp(amplitudes, style.window, (0, 1)) ** (1 / style.gamma)
        brightness = style.colormap.max(axis=1)[np.rint(255 * position).astype(int)] / 255
    return amplitudes * brightness * style.display_gain * style.opacity


def _estimate_highlight(
    sample_positions: NDArray[np.float64], sample_weights: NDArray[np.float64]
) -> float:
    """Return a high percentile of energy per area, from weighted samples in the plane."""
    extent = np.percentile(sample_positions, (0.5, 99.5), axis=0).T
    area = np.prod(np.ptp(extent, axis=1)) / _GRID_SIZE**2
    if not area > 0:
        return 0.0
    x, y = sample_positions.T
    image = np.histogram2d(x, y, _GRID_SIZE, extent, weights=sample_weights)[0]
    return float(np.percentile(image[image > 0], _PERCENTILE) / area)
