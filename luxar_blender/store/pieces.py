"""The leaves of one object: the node itself, or its LOD levels and partition parts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ..core import limits
from ..core.attributes import is_number
from ..core.style import Style
from .model.appearance import ChainEntry, resolve_style
from .model.nodes import IDENTITY, SceneNode

type BspSplit = tuple[int, float, bool]
type LevelSelector = Callable[[SceneNode, NDArray[np.float64]], int]
"""Maps a `lod` group and its group-to-object matrix to the index of the level to display."""


@dataclass(eq=False, kw_only=True)
class Piece:
    """One leaf of an object. Reuse it between redraws: it caches its style."""

    leaf: SceneNode
    matrix: NDArray[np.float64]
    """From the leaf's coordinates to the object's."""
    inner_chain: tuple[ChainEntry, ...] = ()
    """The nodes below the object, down to the leaf."""
    partition: SceneNode | None = None
    """The outermost `partition` group that contains the leaf."""
    splits: tuple[BspSplit, ...] = ()
    """As in `PartitionInfo`; empty without a BSP tree, or if that splits a hidden dimension."""
    fade: float = 1.0
    """Multiplies the opacity of an earlier step in a tail."""
    _cached_style: tuple[tuple[ChainEntry, ...], Style] | None = field(default=None, repr=False)

    def get_style(self, chain: tuple[ChainEntry, ...]) -> Style:
        """Return the style for a `chain` that ends with the object; cached for an equal chain."""
        if self._cached_style is None or self._cached_style[0] != chain:
            style = resolve_style(chain + self.inner_chain)
            if self.fade != 1:
                style = replace(style, opacity=style.opacity * self.fade)
            self._cached_style = chain, style
        return self._cached_style[1]

    def with_fade(self, fade: float) -> "Piece":
        return replace(self, fade=fade, _cached_style=None)


def select_finest_level(group: SceneNode, matrix: NDArray[np.float64]) -> int:
    return -1


def select_coarsest_level(group: SceneNode, matrix: NDArray[np.float64]) -> int:
    return 0


def pieces(
    node: SceneNode, displayed: Sequence[int], select_level: LevelSelector = select_finest_level
) -> list[Piece]:
    """Return the leaves to draw for an object, in creation order; none for a plain group."""

    def traverse(
        current: SceneNode,
        matrix: NDArray[np.float64],
        inner_chain: tuple[ChainEntry, ...],
        partition: SceneNode | None,
        splits: tuple[BspSplit, ...] | None,
    ) -> Iterator[Piece]:
        if current.is_leaf:
            yield Piece(
                leaf=current,
                matrix=matrix,
                inner_chain=inner_chain,
                partition=partition,
                splits=splits or (),
            )
        children = current.children
        if current.kind == "lod" and children:
            children = (children[select_level(current, matrix)],)
        paths = None
        if current.kind == "partition":
            partition, paths = partition or current, _find_split_paths(current, displayed)
        for index, child in enumerate(children):
            if child.visible:
                child_splits = splits
                if paths is not None:
                    child_splits = (
                        (*splits, *paths[index]) if paths and splits is not None else None
                    )
                child_matrix = matrix if child.transform is IDENTITY else matrix @ child.transform
                child_chain = (*inner_chain, (child, child.look))
                yield from traverse(child, child_matrix, child_chain, partition, child_splits)

    return list(traverse(node, IDENTITY, (), None, ())) if node.has_data else []


def _find_split_paths(
    partition: SceneNode, displayed: Sequence[int]
) -> dict[int, tuple[BspSplit, ...]]:
    """Return the BSP path of each part. The tree is a hint, so an invalid one is ignored."""
    paths: dict[int, tuple[BspSplit, ...]] = {}
    pending: list[tuple[object, tuple[BspSplit, ...]]] = [
        (partition.attributes.values.get("bsp_tree"), ())
    ]
    while pending:
        branch, path = pending.pop()
        if not isinstance(branch, dict) or len(path) > limits.MAX_NESTING_DEPTH:
            return {}
        if isinstance(part := branch.get("part"), int):
            paths[part] = path
        elif branch.get("axis") in displayed and is_number(position := branch.get("split")):
            axis = displayed.index(branch["axis"])
            pending.append((branch.get("left"), (*path, (axis, position, False))))
            pending.append((branch.get("right"), (*path, (axis, position, True))))
        else:
            return {}
    return paths if paths.keys() == set(range(len(partition.children))) else {}
