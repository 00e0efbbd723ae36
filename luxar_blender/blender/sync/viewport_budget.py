"""Subsamples the points and splats of a viewport until they fit the GPU memory budget."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...render.resources import budget
from ...render.resources.gpu_context import get_gpu_context
from ...store.model.nodes import SceneNode
from ...store.streaming import cache
from .synced_instance import InstanceKey, SyncedInstance

_MIN_DIVISIBLE_FRACTION = 0.25
"""Of the data budget, for points and splats, however large the other nodes are."""
_HYSTERESIS = 1.25
"""A step is lowered only if it exceeds the need by this factor, since that reads the data again."""
type _SliceKey = tuple[SceneNode, float]
"""A leaf, and the fade that identifies a step of its tail."""


class _LeafSize(NamedTuple):
    """The size of a slice before subsampling."""

    byte_count: float
    is_divisible: bool
    sorted_count: int
    """The number of its elements, if they can be subsampled and need a depth order; else 0."""
    is_deferred: bool


class ViewportBudget:
    """Gives all instances the same `subsample_step`, so that their densities stay comparable."""

    def __init__(self) -> None:
        self._step: int | None = None
        self._sizes: dict[InstanceKey, dict[_SliceKey, _LeafSize]] = {}
        """As last displayed. An instance displays nothing while it is being subsampled."""

    @property
    def message(self) -> str:
        """Says what is not shown; empty if everything fits."""
        if (self._step or 1) == 1:
            return ""
        return (
            f"showing 1 in {self._step} points and splats, to fit GPU Memory in the preferences. "
            "Renders draw all"
        )

    def apply_step(self, instances: Sequence[SyncedInstance]) -> None:
        for synced in instances:
            synced.set_subsample_step(self._step)

    def update_step(
        self, instances: Sequence[SyncedInstance], exact_order: bool, can_lower: bool
    ) -> bool:
        """Choose the step for what `instances` display. Return whether it changed."""
        previous = self._sizes
        self._sizes = {
            synced.key: _measure_leaves(synced)
            if synced.displayed_lod
            else previous.get(synced.key, {})
            for synced in instances
        }
        sizes = {leaf: size for leaves in self._sizes.values() for leaf, size in leaves.items()}
        overload, current = _compute_overload([*sizes.values()], exact_order), self._step or 1
        if overload > current or any(size.is_deferred for size in sizes.values()):
            self._step = max(math.ceil(overload), current)
            for synced in instances:  # which would have to be streamed at each redraw
                synced.displayed_lod = synced.items = None
        elif can_lower and (lower := max(math.ceil(overload * _HYSTERESIS), 1)) < current:
            self._step = lower if lower > 1 else None
        else:
            return False
        self._sizes = {
            key: {leaf: size._replace(is_deferred=False) for leaf, size in leaves.items()}
            for key, leaves in self._sizes.items()
        }
        self.apply_step(instances)
        return True


def _measure_leaves(synced: SyncedInstance) -> dict[_SliceKey, _LeafSize]:
    """Return the sizes of the slices that are not small."""
    assert synced.displayed_lod
    sizes = {}
    for piece, geometry in synced.displayed_lod.nonempty_parts.items():
        if (count := geometry.count * geometry.subsample_step) >= cache.MIN_SUBSAMPLED_COUNT:
            mode = synced.resolved.get_style(piece).blending_mode
            sizes[piece.leaf, piece.fade] = _LeafSize(
                budget.estimate_bytes(geometry) * geometry.subsample_step,
                geometry.is_divisible,
                count if geometry.is_divisible and mode in ("normal", "volumetric") else 0,
                geometry.is_deferred,
            )
    return sizes


def _compute_overload(sizes: Sequence[_LeafSize], exact_order: bool) -> float:
    """Return the factor by which the points and splats exceed what the GPU can hold or sort."""
    budget_bytes = get_gpu_context().data_budget_bytes
    fixed_bytes = sum(size.byte_count for size in sizes if not size.is_divisible)
    free_bytes = max(budget_bytes - fixed_bytes, _MIN_DIVISIBLE_FRACTION * budget_bytes)
    divisible_bytes = sum(size.byte_count for size in sizes if size.is_divisible)
    counts = [size.sorted_count for size in sizes]
    sorted_count = sum(counts) if exact_order else max(counts, default=0)
    return max(divisible_bytes / free_bytes, sorted_count / budget.get_sort_limit())
