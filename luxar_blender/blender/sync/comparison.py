"""The left side of the split-screen comparison."""

import json
from typing import Any

from ...core.viewer_config import ViewerConfig, linear_to_hex
from ...render.inputs.frame import DrawItem
from ...render.inputs.output_settings import Comparison
from .scene_sync import SceneSync

type DrawItems = tuple[DrawItem, ...]


def build_comparison(settings: Any, scene_sync: SceneSync, items: DrawItems) -> Comparison | None:
    """Return the `Comparison` for the last `items` of `scene_sync`, or None if disabled."""
    if not (settings.compare_enabled if scene_sync.is_interactive else settings.compare_in_render):
        scene_sync.authored_items = None
        return None
    if (mode := settings.compare_mode) != "look":
        return Comparison(position=settings.compare_position, separates_volumes=mode == "volumes")
    if scene_sync.authored_items is None or scene_sync.authored_items[0] is not items:
        scene_sync.authored_items = items, _apply_authored_styles(scene_sync, items)
    return Comparison(
        position=settings.compare_position,
        items=scene_sync.authored_items[1],
        config=_get_authored_config(settings),
    )


def _apply_authored_styles(scene_sync: SceneSync, items: DrawItems) -> DrawItems:
    """Revert colours and blending only; visibility, transforms and cutters stay as edited."""
    styles = {}
    for synced in scene_sync.instances.values():
        chain = tuple((node, node.look) for node, _ in synced.resolved.chain)
        for piece, geometry in synced.displayed_lod.parts if synced.displayed_lod else ():
            styles[geometry] = piece.get_style(chain)
    return tuple(item.with_style(styles.get(item.geometry, item.style)) for item in items)


def _get_authored_config(settings: Any) -> ViewerConfig:
    values = json.loads(settings.authored or "{}")
    if "background_color" in values:
        values["background_color"] = linear_to_hex(values["background_color"])
    return ViewerConfig.from_attributes(values)
