"""Warnings about invalid elements that the reader dropped."""

import sys
from collections.abc import Iterable
from weakref import WeakSet

from ...core.geometry import Geometry
from ...store.model.nodes import SceneNode

type LoadedLeaf = tuple[SceneNode, Geometry | None]

_printed: WeakSet[Geometry] = WeakSet()


def format_warnings(loaded_leaves: Iterable[LoadedLeaf]) -> list[str]:
    return [
        f"Left out {geometry.dropped_count:,} non-finite or degenerate elements of {leaf.path!r}"
        for leaf, geometry in loaded_leaves
        if geometry and geometry.dropped_count
    ]


def print_new_warnings(loaded_leaves: Iterable[LoadedLeaf]) -> None:
    """Print the warnings to stderr, once per slice."""
    for leaf, geometry in loaded_leaves:
        if geometry and geometry.dropped_count and geometry not in _printed:
            _printed.add(geometry)
            print("warning:", *format_warnings([(leaf, geometry)]), file=sys.stderr, flush=True)
