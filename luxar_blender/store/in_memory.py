"""The base class of sources that parse one file or zarr hierarchy into memory."""

from pathlib import Path
from typing import Any

from ..core.attributes import Attributes
from ..core.filesystem import extend_path
from .model.bounds import merge_boxes, transform_box
from .model.dimensions import Dimension, get_initial_slice
from .model.nodes import NodeKind, SceneNode
from .model.source import SceneSource
from .storage.base import Storage
from .storage.directory import get_file_signature
from .storage.locations import get_store_name


class InMemorySource(SceneSource):
    """A root with leaves, and no overlays, image labels or classes.

    A subclass calls `__init__` before it reads the file, so that a concurrent write is detected.
    It then calls `set_dimensions` and `add_leaf`, and implements `read_geometry` and
    `read_element`.
    """

    is_standalone = False
    overlays = ()

    def __init__(self, origin: Path | Storage) -> None:
        if isinstance(origin, Storage):
            self.location, self._has_changed = origin.name, origin.has_changed
        else:
            signature = get_file_signature(path := extend_path(origin))
            self.location = str(origin)
            self._has_changed = lambda: get_file_signature(path) != signature
        self.name = get_store_name(self.location)
        self.is_remote = isinstance(origin, Storage) and origin.is_remote
        self.viewer_config = {}
        self.warnings = []
        self.unsupported_features = []
        attributes = Attributes({}, self.location)
        self.root = SceneNode(path="", name=self.name, key="", kind="group", attributes=attributes)
        self.nodes = {"": self.root}

    def set_dimensions(self, dimensions: tuple[Dimension, ...]) -> None:
        self.dimensions = dimensions
        self.initial_slice = get_initial_slice(dimensions, self.root.attributes)

    def add_leaf(self, name: str, kind: NodeKind, **fields: Any) -> SceneNode:
        """Append a child to the root. `fields` are those of `SceneNode`, and include `bounds`."""
        fields.setdefault("attributes", Attributes({}, self.location))
        root = self.root
        leaf = self.nodes[name] = SceneNode(
            path=name,
            name=name,
            key=name,
            kind=kind,
            parent=root,
            sub_lod_keys=(name,),
            load_order=len(root.children) + 1,
            **fields,
        )
        assert leaf.bounds is not None
        bounds, displayed = leaf.bounds.copy(), [*self.initial_slice.displayed]
        box = transform_box(self.initial_slice.project_bounds(bounds), leaf.transform)
        bounds[:, displayed] = box[:, : len(displayed)]
        root.bounds = bounds if root.bounds is None else merge_boxes([root.bounds, bounds])
        root.children += (leaf,)
        root.element_count += leaf.element_count
        return leaf

    def has_changed(self) -> bool:
        return self._has_changed()
