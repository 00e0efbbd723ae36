"""The scripting API's wrapper for a store node."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..blender import sources
from ..blender.converting import convert_object
from ..blender.converting.baking import bake_object
from ..blender.converting.reading import Representation
from ..blender.data import inheritance
from ..blender.objects.hierarchy import find_data_objects
from ..blender.sync.classes import (
    format_class_selection,
    get_cached_class_names,
    parse_class_selection,
)
from ..blender.tools import contrast, cutting
from ..blender.tools.voxel_size import get_voxel_size, set_voxel_size
from ..core.style import BlendingMode, Projection
from ..errors import LuxarError
from ..store.analysis.contrast import ValueSample
from .fields import PropertyDescriptor, emit_warnings
from .references import get_live_object, get_live_scene

type Kind = Literal["store", "group", "points", "lines", "gsplats", "mesh", "volume"]


class Node:
    """Points, lines, splats, a mesh, a volume, or a group whose descendants inherit from it."""

    __slots__ = ("_object", "_scene_reference", "_session_uid")

    intensity = PropertyDescriptor[float]()
    offset = PropertyDescriptor[float]()
    gamma = PropertyDescriptor[float]()
    opacity = PropertyDescriptor[float]()
    absorption = PropertyDescriptor[float]()
    blending_mode = PropertyDescriptor[BlendingMode | Literal["inherit"]]()
    colormap = PropertyDescriptor[str]()
    window_min = PropertyDescriptor[float]()
    window_max = PropertyDescriptor[float]()
    color = PropertyDescriptor[str | None]()
    size_scale = PropertyDescriptor[float]()
    value_column = PropertyDescriptor[str | None]()
    value_min = PropertyDescriptor[float | None]()
    value_max = PropertyDescriptor[float | None]()
    tail_length = PropertyDescriptor[int | None]()
    layer_order = PropertyDescriptor[int]()
    visible = PropertyDescriptor[bool]()
    solo = PropertyDescriptor[bool]()
    in_legend = PropertyDescriptor[bool]()
    projection = PropertyDescriptor[Projection]()
    interpolation = PropertyDescriptor[Literal["linear", "nearest"]]()
    iso_level = PropertyDescriptor[float]()
    slice_position = PropertyDescriptor[float]()
    slice_tilt = PropertyDescriptor[float]()
    slice_azimuth = PropertyDescriptor[float]()
    proxy_enabled = PropertyDescriptor[bool]()
    proxy_strength = PropertyDescriptor[float]()
    proxy_resolution = PropertyDescriptor[int]()

    def __init__(self, obj: Any, scene: Any) -> None:
        self._object, self._scene_reference, self._session_uid = obj, scene, obj.session_uid

    @property
    def blender(self) -> Any:
        """The `bpy.types.Object`."""
        return get_live_object(self._object, self._scene_reference)

    @property
    def _scene(self) -> Any:
        return get_live_scene(self._scene_reference)

    def __repr__(self) -> str:
        try:
            return f"<luxar_blender {self.kind} {self.path!r}>"
        except LuxarError:
            return "<luxar_blender node, unavailable>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self._session_uid == other._session_uid

    def __hash__(self) -> int:
        return hash(self._session_uid)

    @property
    def path(self) -> str:
        """The names from the store's root down, joined by "/"; empty for the root."""
        return self.blender.luxar.node

    @property
    def kind(self) -> Kind:
        return self.blender.luxar.kind

    @property
    def count(self) -> int:
        """Points, segments, splats, triangles or voxels, over all slices."""
        return inheritance.resolve_object(self.blender, wait=True).node.element_count

    @property
    def voxel_size(self) -> str:
        """That of the node's image. Assign text such as `0.2, 0.2, 1 um` or `z=1 um`."""
        return get_voxel_size(self._scene, self.blender)

    @voxel_size.setter
    def voxel_size(self, text: str) -> None:
        set_voxel_size(self._scene, self.blender, text)

    @property
    def columns(self) -> list[str]:
        """The numeric columns of its table, from which `value_column` is chosen."""
        return inheritance.list_value_columns(self.blender, wait=True)

    @property
    def classes(self) -> list[str]:
        """The names of the classes that its splats belong to."""
        resolved = inheritance.resolve_object(self.blender, wait=True)
        return [*get_cached_class_names(resolved.store, resolved.node).values()]

    def show_classes(self, classes: Iterable[str | int] | None) -> None:
        """Show only the splats of some classes, given by name or number; or, with None, all."""
        resolved = inheritance.resolve_object(self.blender, wait=True)
        if classes is None:
            self.blender.luxar.classes = ""
            return
        classes = [classes] if isinstance(classes, str) else classes
        tokens = (item if isinstance(item, str) else f"#{item}" for item in classes)
        id_sets = (
            parse_class_selection(token, resolved.store, resolved.node) or () for token in tokens
        )
        self.blender.luxar.classes = format_class_selection(set().union(*id_sets))

    def histogram(
        self, bins: int = 64, steady: bool = False
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return counts and bin edges, as numpy does. Large nodes are estimated from a sample."""
        objects = find_data_objects(self.blender)
        samples = (contrast.sample_values(self._scene, obj, steady) for obj in objects)
        merged = ValueSample.merge_samples(samples)
        return np.histogram(merged.values, bins, weights=merged.weights)

    def auto_contrast(
        self,
        low: float = contrast.LOW_PERCENTILE,
        high: float = contrast.HIGH_PERCENTILE,
        steady: bool = False,
    ) -> None:
        """Stretch two percentiles of this slice or, if `steady`, of all time points."""
        emit_warnings(contrast.auto_contrast(self._scene, self.blender, low, high, steady))

    def subtract_background(self, steady: bool = False) -> None:
        """Estimate the level of the background, and make it black."""
        emit_warnings(contrast.subtract_background(self._scene, self.blender, steady))

    def cut(self, region: str, keep: bool = False) -> Any:
        """Like `Scene.cut`, for this node and those below it."""
        return cutting.add_region_cutter(self._scene, self.blender, region, only=True, keep=keep)

    def convert(
        self,
        hide: bool = True,
        representation: Representation = "auto",
        directory: str | Path | None = None,
    ) -> list[Any]:
        """Return new Blender objects that hold the current slice, and `hide` the node."""
        return convert_object(self._scene, self.blender, hide, representation, directory)

    def bake(
        self,
        frames: range | None = None,
        hide: bool = True,
        representation: Representation = "auto",
        directory: str | Path | None = None,
    ) -> list[Any]:
        """Like `convert`, for each of `frames`; by default, the scene's frame range."""
        return bake_object(self._scene, self.blender, frames, hide, representation, directory)

    def remove(self) -> None:
        """Delete the node and its descendants; for a root, the whole store."""
        remove = sources.remove if self.kind == "store" else sources.remove_subtree
        remove(self._scene, self.blender)

    def reload(self) -> None:
        """Read the node's store again, keeping edits and restoring deleted nodes."""
        emit_warnings(sources.reload(self._scene, self.blender))
