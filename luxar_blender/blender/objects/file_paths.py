"""The paths of the external files that the open .blend file refers to, except stores."""

from collections.abc import Callable
from typing import Any

import bpy

from .path_references import is_store_reference

EXPANSION_FLAGS = {"EXPAND_TOKENS", "EXPAND_SEQUENCES", "EXPAND_CACHES"}
"""With these, each file of a UDIM set, a sequence or a cache is visited instead of its pattern."""

type PathVisitor = Callable[[Any, str, bool], str | None]
"""Takes a data-block, its path and whether that is a cache. May return a replacement path."""


def visit_file_paths(visitor: PathVisitor, flags: set[str]) -> None:
    """Call `visitor` for each non-empty path whose file is not packed."""
    for scene in bpy.data.scenes:
        if (font := scene.luxar.annotation_font) and (replacement := visitor(scene, font, False)):
            scene.luxar.annotation_font = replacement

    def visit_path(owner: Any, name: str, metadata: Any) -> str | None:
        is_file = name and not is_store_reference(owner)
        return visitor(owner, name, metadata.is_cache) if is_file else None

    bpy.data.file_path_foreach(visit_path, flags={"SKIP_PACKED", "SKIP_WEAK_REFERENCES", *flags})
