"""LOD selection and frustum culling of an object's leaves, by the viewer's rules."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from ...core.frustum import Corners, get_corners, get_max_element_radius, is_outside_window
from ...errors import StoreError
from ..model.bounds import Box, merge_boxes, read_bounds
from ..model.dimensions import Slice
from ..model.nodes import SceneNode
from ..model.source import SceneSource
from ..pieces import Piece, pieces

type Matrix = NDArray[np.float64]
type _BoundedPiece = tuple[Piece, Corners]
"""A piece and its box in object space, which is NaN if the piece is never culled."""

_MAX_FOOTPRINT_PIXELS = 1.5
_HYSTERESIS = 0.1


@dataclass(frozen=True)
class Viewpoint:
    """A camera that looks along its -Z."""

    to_view: Matrix
    """From the object's coordinates."""
    projection: Matrix
    size: tuple[int, int]

    def apply_transform(self, matrix: Matrix) -> "Viewpoint":
        """Return this viewpoint for a local space that `matrix` maps to the current one."""
        return replace(self, to_view=self.to_view @ matrix)

    def project_to_clip(self, points: Corners) -> Corners:
        return points @ (self.projection @ self.to_view).T

    def is_outside_frustum(self, boxes: Corners, margin: float = 0.0) -> NDArray[np.bool_]:
        """Return, for each box, whether it is more than `margin` pixels off the screen."""
        clip = self.project_to_clip(boxes)
        return is_outside_window(clip, self.size, (0, 0, *self.size), margin)


class LodSelector:
    """Selects one object's leaves for one viewport. Stateful: levels switch with hysteresis."""

    def __init__(self, store: SceneSource, node: SceneNode) -> None:
        self._store = store
        self._node = node
        self._has_levels = any(descendant.kind == "lod" for descendant in node.walk())
        self._current_levels: dict[SceneNode, int] = {}
        self._bounded_pieces: dict[tuple[SceneNode, tuple[int, ...]], _BoundedPiece] = {}
        self._finest_pieces: dict[tuple[int, ...], list[_BoundedPiece]] = {}

    def select_pieces(
        self, data_slice: Slice, viewpoint: Viewpoint, finest: bool = False
    ) -> list[Piece]:
        """Return the leaves to draw, as stable Piece instances. With `finest`, only cull parts."""

        def select_level(group: SceneNode, matrix: Matrix) -> int:
            local_viewpoint = viewpoint.apply_transform(matrix)
            self._current_levels[group] = self._select_level(group, data_slice, local_viewpoint)
            return self._current_levels[group]

        if self._has_levels and not finest:
            selected = pieces(self._node, data_slice.displayed, select_level)
            parts = [self._get_bounded_piece(piece, data_slice) for piece in selected]
        elif data_slice.displayed in self._finest_pieces:
            parts = self._finest_pieces[data_slice.displayed]
        else:
            selected = pieces(self._node, data_slice.displayed)
            parts = [self._get_bounded_piece(piece, data_slice) for piece in selected]
            self._finest_pieces[data_slice.displayed] = parts
        margin = get_max_element_radius(viewpoint.size)  # so that culling changes no pixel
        boxes = np.reshape([box for _, box in parts], (-1, 8, 4))
        is_culled = viewpoint.is_outside_frustum(boxes, margin)
        return [piece for piece, _ in compress(parts, ~is_culled)]

    def _get_bounded_piece(self, piece: Piece, data_slice: Slice) -> _BoundedPiece:
        if (key := (piece.leaf, data_slice.displayed)) not in self._bounded_pieces:
            box = self._store.get_bounds(piece.leaf, data_slice) if piece.partition else None
            corners = np.full((8, 4), np.nan) if box is None else get_corners(box) @ piece.matrix.T
            self._bounded_pieces[key] = piece, corners
        return self._bounded_pieces[key]

    def _select_level(self, group: SceneNode, data_slice: Slice, viewpoint: Viewpoint) -> int:
        finest = len(group.children) - 1
        if (box := self._store.get_bounds(group, data_slice)) is None:
            return finest
        if viewpoint.is_outside_frustum(get_corners(box)):
            return 0
        current = self._current_levels.get(group, 0)
        try:
            with np.errstate(all="ignore"):
                if group.attributes.get_string("selector", "") != "screen-area":
                    diagonal = _compute_screen_diagonal(box, viewpoint)
                    return _select_by_coverage(group, diagonal, current)
                if footprints := _read_footprints(group, data_slice):
                    return _select_by_footprint(footprints, box, viewpoint, current)
                stored = (read_bounds(level.attributes, "lod_bounds") for level in group.children)
                boxes = [data_slice.project_bounds(entry) for entry in stored if entry is not None]
                lod_box = merge_boxes(boxes) if boxes else box
                area = min(_compute_screen_area(entry, viewpoint) for entry in (box, lod_box))
                return _select_by_coverage(group, area, current)
        except StoreError:  # these attributes are hints; the finest level is always valid
            return finest


def _read_footprints(group: SceneNode, data_slice: Slice) -> list[float]:
    """Return each level's median element size; empty unless all have one for these axes."""
    footprints = []
    for level in group.children:
        stats = level.attributes.get_child("level_stats")
        measured_columns = stats.get_list("footprint_dims")
        if "median_footprint" not in stats or measured_columns != list(data_slice.displayed):
            return []
        footprints.append(stats.require_float("median_footprint"))
    return footprints


def _select_by_footprint(
    footprints: list[float], box: Box, viewpoint: Viewpoint, current: int
) -> int:
    depth = viewpoint.project_to_clip(get_corners(box))[:, 3].mean()
    scale = np.linalg.norm(viewpoint.to_view[:3, :3], axis=0).max()
    pixels = scale * abs(viewpoint.projection[1, 1]) * viewpoint.size[1] / 2 / depth
    for level, footprint in enumerate(footprints):
        max_pixels = _MAX_FOOTPRINT_PIXELS * (1 - _HYSTERESIS * (level < current))
        if depth > 0 and footprint * pixels <= max_pixels:
            return level
    return len(footprints) - 1


def _select_by_coverage(group: SceneNode, metric: float, current: int) -> int:
    thresholds = [level.attributes.require_float("coverage_fraction") for level in group.children]
    target = max((i for i, threshold in enumerate(thresholds) if not threshold > metric), default=0)
    if target < current:
        gap = thresholds[current] - thresholds[current - 1]
        return target if metric < thresholds[current] - _HYSTERESIS * gap else current
    return target


def _compute_screen_diagonal(box: Box, viewpoint: Viewpoint) -> float:
    """Return the projected diagonal of a box, in halves of the screen's shorter side."""
    clip = viewpoint.project_to_clip(get_corners(box))
    if (clip[:, 3] <= 0).any():
        return np.inf
    pixels = np.ptp(clip[:, :2] / clip[:, 3:], axis=0) * viewpoint.size
    return float(np.linalg.norm(pixels) / min(viewpoint.size))


def _compute_screen_area(box: Box, viewpoint: Viewpoint) -> float:
    """Estimate the fraction of the screen covered by the ellipsoid inscribed in `box`."""
    to_clip = viewpoint.projection @ viewpoint.to_view
    center = to_clip @ [*box.mean(axis=0), 1]
    axes = to_clip[:, :3] * (box[1] - box[0]) / 2
    depth, depth_radius = center[3], np.linalg.norm(axes[3])
    if depth <= depth_radius:
        return np.inf
    screen_axes, screen_center = axes[:2] / depth, center[:2] / depth
    half = np.maximum(np.linalg.norm(screen_axes, axis=1), 1e-12)
    visible_size = np.minimum(screen_center + half, 1) - np.maximum(screen_center - half, -1)
    visible_fraction = visible_size.clip(0) / (2 * half)
    major, minor = np.linalg.svd(np.nan_to_num(screen_axes), compute_uv=False)
    if minor < 1e-3 * major:  # a degenerate ellipse has no area, so use its length
        return float(major * visible_fraction.max())
    area = major * minor * visible_fraction.prod()
    return float(area * (depth + depth_radius) / (depth - depth_radius))
