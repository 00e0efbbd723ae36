# mypy: disable-error-code="valid-type"
"""`Scene.luxar`: the viewer configuration, and the positions along hidden dimensions."""

from collections.abc import Callable
from typing import Any

import bpy
from bpy.props import BoolProperty, CollectionProperty, EnumProperty, StringProperty

from ...core.viewer_config import CINEMATIC_DEFAULTS, SETTINGS, ViewerConfig
from .declared import EDITABLE_OPTIONS, define_property, read_property_values
from .dimension import LuxarDimension

RENDER_PATH_ITEMS = (
    ("auto", "Automatic", "Use whichever is faster on this GPU", 0),
    ("tiles", "Tiles", "Blend in compute shaders; the fast way on most GPUs", 1),
    ("sprites", "Sprites", "Draw without atomics, which every GPU can do", 2),
)


class LuxarScene(bpy.types.PropertyGroup):
    """Also has a property for each of `ViewerConfig`'s keys."""

    dimensions: CollectionProperty(type=LuxarDimension, override={"LIBRARY_OVERRIDABLE"})
    axes: StringProperty(
        name="Axes",
        description="The dimensions shown as X, Y and Z, with commas between; "
        "empty for those that each store chose",
        **EDITABLE_OPTIONS,
    )
    exact_order: BoolProperty(
        name="Exact Depth Order",
        description="Sort the elements of all translucent nodes together, so that overlapping "
        "nodes do not pop in an orbit. Luxar's viewer draws one node after the other",
        **EDITABLE_OPTIONS,
    )
    render_path: EnumProperty(
        name="Path",
        description="How the GPU draws. Both ways give the same picture",
        items=RENDER_PATH_ITEMS,
        options=set(),
        **EDITABLE_OPTIONS,
    )
    viewer_config: StringProperty(
        description="The whole viewer_config of the store that gave the look, as JSON",
        options={"HIDDEN"},
    )
    authored: StringProperty(
        description="The values that the store gave, as JSON; the others are edits",
        options={"HIDDEN"},
    )

    def get_viewer_config(self) -> ViewerConfig:
        return ViewerConfig(**read_property_values(SETTINGS, self))

    def get_positions(self) -> dict[str, float]:
        return {dimension.name: dimension.value for dimension in self.dimensions}


def _make_cinematic_getter(preset: Any) -> Callable[[Any, Any, bool], Any]:
    return lambda self, value, is_set: preset if self.cinematic_mode and not is_set else value


for _key, _setting in SETTINGS.items():
    _preset = (
        {"get_transform": _make_cinematic_getter(CINEMATIC_DEFAULTS[_key])}
        if _key in CINEMATIC_DEFAULTS
        else {}
    )
    LuxarScene.__annotations__[_key] = define_property(_setting, **_preset)

CLASSES = (LuxarScene,)


def register() -> None:
    bpy.types.Scene.luxar = bpy.props.PointerProperty(
        type=LuxarScene, override={"LIBRARY_OVERRIDABLE"}
    )


def unregister() -> None:
    del bpy.types.Scene.luxar
