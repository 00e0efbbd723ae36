"""The order in which the viewer draws whole nodes.

Opaque nodes are drawn first. Within each of the two passes, unranked nodes precede ranked ones:
those with a `layer_order` or an order-dependent blending mode. Equal ranks are sorted far to near,
except that a node precedes those that it encloses. Unranked opaque nodes, and ties, are sorted by
load order.
"""

import heapq
from collections import Counter
from functools import lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ..inputs.frame import View
from ..inputs.mode import Mode
from .camera import get_view_pose
from .draw_table import DrawTable

type IndexArray = NDArray[np.intp]

_ENCLOSURE_TOLERANCE = 1.001
_DEPTH_TOLERANCE = 1e-6
"""The rounding error of Blender's 32-bit matrices, relative to the coordinates."""


def _compute_depth_ranks(centres: NDArray[np.float64], forward: NDArray[np.float64]) -> IndexArray:
    """Rank `centres` from far to near. Layers of a planar scene, viewed face on, rank equally."""
    nearness = -centres @ forward
    order = np.argsort(nearness)
    gaps = np.diff(nearness[order], prepend=-np.inf) > _DEPTH_TOLERANCE * np.abs(centres).max()
    return np.cumsum(gaps)[np.argsort(order)]


@lru_cache(maxsize=4)
def _find_enclosures(packed: bytes) -> dict[int, list[int]]:
    """Map each sphere (x, y, z, radius, band) to the smaller ones of its band that it encloses."""
    spheres = np.frombuffer(packed).reshape(-1, 5)
    centres, radii, bands = spheres[:, :3], spheres[:, 3], spheres[:, 4]
    by_x = np.argsort(centres[:, 0])
    # An enclosed centre is at most the difference of the radii away.
    search_radii = radii * _ENCLOSURE_TOLERANCE - radii.min()
    starts = np.searchsorted(centres[by_x, 0], centres[:, 0] - search_radii)
    stops = np.searchsorted(centres[by_x, 0], centres[:, 0] + search_radii, "right")
    enclosed = {}
    for outer in np.flatnonzero(stops - starts > 1).tolist():
        candidates = by_x[starts[outer] : stops[outer]]
        candidates = candidates[
            (radii[candidates] < radii[outer]) & (bands[candidates] == bands[outer])
        ]
        farthest = np.linalg.norm(centres[candidates] - centres[outer], axis=1) + radii[candidates]
        if inner := candidates[farthest <= radii[outer] * _ENCLOSURE_TOLERANCE].tolist():
            enclosed[outer] = inner
    return enclosed


def _sort_enclosing_first(ranks: IndexArray, enclosed: dict[int, list[int]]) -> IndexArray:
    """Sort topologically, changing `ranks` minimally, so spheres precede those they enclose."""
    in_degrees = Counter(chain.from_iterable(enclosed.values()))
    original_ranks, sorted_spheres = ranks.tolist(), []
    ready = sorted(
        (original_ranks[sphere], sphere) for sphere in enclosed if sphere not in in_degrees
    )
    while ready:
        sorted_spheres.append(heapq.heappop(ready)[1])
        for sphere in enclosed.get(sorted_spheres[-1], ()):
            in_degrees[sphere] -= 1
            if not in_degrees[sphere]:
                heapq.heappush(ready, (original_ranks[sphere], sphere))
    # A delayed sphere directly follows the last sphere that encloses it.
    delayed, tie_breakers = ranks.copy(), np.zeros_like(ranks)
    delayed[sorted_spheres] = np.maximum.accumulate(ranks[sorted_spheres])
    tie_breakers[sorted_spheres] = np.arange(len(sorted_spheres))
    return np.argsort(np.lexsort((tie_breakers, delayed)))


class DrawOrder:
    """Sorts the items of one draw table for any view."""

    def __init__(self, draw_table: DrawTable) -> None:
        self.draw_table = draw_table
        self._is_ranked = ~np.isnan(draw_table.layer_orders) | (draw_table.modes >= Mode.OVER)
        self._load_orders = np.array([item.load_order for item in draw_table.items], int)
        passes = np.minimum(draw_table.modes, Mode.ADDITIVE)
        layers = np.nan_to_num(draw_table.layer_orders).tolist()
        keys = list(zip(passes.tolist(), self._is_ranked.tolist(), layers, strict=True))
        key_indices = {key: band for band, key in enumerate(sorted(set(keys)))}
        self.bands = np.array([key_indices[key] for key in keys], int)
        """Items are drawn in ascending band order, in every view."""

        # Additive and maximum blending are each order-independent.
        self._blend_families = np.where(
            draw_table.modes == Mode.LUMINOUS, Mode.ADDITIVE, draw_table.modes
        )
        self._commutes = np.isin(self._blend_families, (Mode.ADDITIVE, Mode.MAX))
        self._is_depth_sorted = self._is_ranked | (passes == Mode.ADDITIVE)
        self._is_view_independent = not any(
            len(families := self._blend_families[self._is_depth_sorted & (self.bands == band)]) > 1
            and set(families.tolist()) not in ({Mode.ADDITIVE}, {Mode.MAX})
            for band in key_indices.values()
        )
        self._previous_order: IndexArray | None = None
        if not self._is_view_independent:
            self._group_partitions()

    def _group_partitions(self) -> None:
        """Merge the ranked parts of each partition into a group with one bounding sphere."""
        draw_table = self.draw_table
        key_indices: dict[object, int] = {}
        keys = [
            (item.partition.group_key, band) if item.partition and ranked else index
            for index, (item, band, ranked) in enumerate(
                zip(draw_table.items, self.bands.tolist(), self._is_ranked.tolist(), strict=True)
            )
        ]
        self._group_indices = groups = np.array(
            [key_indices.setdefault(k, len(key_indices)) for k in keys]
        )
        self._group_first_items = np.unique(groups, return_index=True)[1]
        group_sizes = np.bincount(groups)
        self._centres = np.stack(
            [np.bincount(groups, axis) / group_sizes for axis in draw_table.centres.T], 1
        )
        radii = np.zeros(len(group_sizes))
        offsets: NDArray[np.float64] = draw_table.centres - self._centres[groups]
        distances: NDArray[np.float64] = np.linalg.norm(offsets, axis=1)
        distances = distances + draw_table.radii
        np.maximum.at(radii, groups, distances)
        bands = np.where(self._is_ranked, self.bands, np.nan)[self._group_first_items]
        self._enclosed = _find_enclosures(np.column_stack([self._centres, radii, bands]).tobytes())
        self._partition_items = np.flatnonzero(group_sizes[groups] > 1).tolist()

    def _compute_tree_ranks(self, view: View) -> IndexArray:
        """Rank the parts of each partition back to front by traversing its split tree."""
        axes, eye = get_view_pose(view)
        # An orthographic eye is at infinity, so only its direction determines the side.
        source = np.append(-axes[2], 0) if view.is_orthographic else np.append(eye, 1)
        paths, eyes = {}, {}
        for index in self._partition_items:
            item = self.draw_table.items[index]
            if (key := item.matrix.tobytes()) not in eyes:
                eyes[key] = (np.linalg.pinv(item.matrix) @ source).tolist()
            local, splits = eyes[key], item.partition.splits if item.partition else ()
            paths[index] = tuple(
                above == (local[k] > threshold * source[3]) for k, threshold, above in splits
            )
        key_indices = {path: rank for rank, path in enumerate(sorted(set(paths.values())))}
        ranks = np.zeros(len(self._group_indices), int)
        ranks[self._partition_items] = [key_indices[path] for path in paths.values()]
        return ranks

    def _sort_items(self, view: View) -> IndexArray:
        if self._is_view_independent:
            return np.lexsort((self._load_orders, self.bands))
        forward = get_view_pose(view)[0][2]
        depths = np.where(
            self._is_depth_sorted[self._group_first_items],
            _compute_depth_ranks(self._centres, forward),
            0,
        )
        ranks = np.argsort(
            np.lexsort(
                (
                    self._load_orders[self._group_first_items],
                    depths,
                    self.bands[self._group_first_items],
                )
            )
        )
        if self._enclosed:
            ranks = _sort_enclosing_first(ranks, self._enclosed)
        part_depths = _compute_depth_ranks(self.draw_table.centres, forward)
        return np.lexsort((part_depths, self._compute_tree_ranks(view), ranks[self._group_indices]))

    def get_order(self, view: View) -> IndexArray:
        """Return the item indices in draw order; the previous array object if it is unchanged."""
        if self._is_view_independent and self._previous_order is not None:
            return self._previous_order
        order = self._sort_items(view)
        # Within order-independent runs, group similar items so that they share a batch.
        families = self._blend_families[order]
        run_indices = np.cumsum((np.diff(families, prepend=-1) != 0) | ~self._commutes[order])
        draw_table = self.draw_table
        batch_keys = draw_table.kinds[order], draw_table.modes[order], draw_table.is_mesh[order]
        order = order[np.lexsort((order, *batch_keys, run_indices))]
        if self._previous_order is None or not np.array_equal(order, self._previous_order):
            self._previous_order = order
        return self._previous_order
