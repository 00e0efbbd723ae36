"""Selecting the LODs and partitions that a viewport draws."""

import math
from functools import cache, partial
from time import monotonic

from ...render.inputs.frame import View
from ...store.model.dimensions import Slice
from ...store.model.nodes import SceneNode
from ...store.model.source import SceneSource
from ...store.pieces import Piece
from ...store.streaming.lod_selection import LodSelector, Viewpoint
from ..data.loading import schedule_redraw, store_registry
from .synced_instance import InstanceKey, SyncedInstance

BYTES_PER_ELEMENT = 64
MAX_BUDGET_FRACTION = 0.25
"""An object whose finest LOD needs more of the memory budget uses its screen-size LOD."""
MIN_SELECTION_INTERVAL_SECONDS = 0.1
"""The minimum time between two LOD selections while the view moves."""


class ViewportLodController:
    """Targets the finest LOD of the visible partitions, with the viewer's LOD as a preview."""

    def __init__(self) -> None:
        self._view: View | None = None
        self._last_selection_time = -math.inf
        self._selectors: dict[tuple[InstanceKey, SceneNode], LodSelector] = {}

    def update_view(self, view: View, instances: dict[InstanceKey, SyncedInstance]) -> bool:
        """Set the view. Return whether the pieces of any instance changed."""
        present = (
            {(key, synced.resolved.node) for key, synced in instances.items()}
            if self._selectors
            else ()
        )
        self._selectors = {key: self._selectors[key] for key in self._selectors if key in present}
        if not self._selectors:
            self._view = view
            return False
        if self._view and _get_view_key(view) == _get_view_key(self._view):
            return False
        if (delay := self._last_selection_time + MIN_SELECTION_INTERVAL_SECONDS - monotonic()) > 0:
            schedule_redraw(delay)
            return False
        self._view = view
        changed = [self.select_lod(instances[key]) for key, _ in self._selectors]
        self._last_selection_time = monotonic()
        return any(changed)

    def select_lod(self, synced: SyncedInstance) -> bool:
        """Set the pieces of a drawn instance. Return whether they changed."""
        store = synced.resolved.store
        node = synced.resolved.node
        data_slice = synced.slice_state.slice
        if self._view is None or node.kind not in ("lod", "partition") or not synced.is_streamed:
            return False
        if (synced.key, node) not in self._selectors:
            self._selectors[synced.key, node] = LodSelector(store, node)
        view, selector = self._view, self._selectors[synced.key, node]
        viewpoint = Viewpoint(view.world_to_view @ synced.matrix, view.projection, view.size)
        select_by_screen_size = partial(selector.select_pieces, data_slice, viewpoint)
        synced.get_screen_size_pieces = cache(select_by_screen_size)
        finest = selector.select_pieces(data_slice, viewpoint, finest=True)
        max_bytes = MAX_BUDGET_FRACTION * store_registry.slice_cache.budget
        fits = _estimate_bytes(finest, store, data_slice) <= max_bytes
        return synced.set_pieces(finest if fits else synced.get_screen_size_pieces())


def _get_view_key(view: View) -> tuple[object, ...]:
    return view.world_to_view.tobytes(), view.projection.tobytes(), view.size


def _estimate_bytes(pieces: list[Piece], store: SceneSource, data_slice: Slice) -> float:
    """Estimate the memory size of `pieces` at one slice."""
    hidden = (store.dimensions[column] for column in data_slice.hidden)
    step_counts = {axis.name: axis.step_count for axis in hidden if axis.discrete}
    return BYTES_PER_ELEMENT * sum(
        piece.leaf.element_count
        / math.prod(
            count for name, count in step_counts.items() if name not in piece.leaf.extend_to_all
        )
        for piece in pieces
    )
