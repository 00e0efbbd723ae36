"""Which classes of a node's splats are shown."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from ...errors import LuxarError
from ...store.model.nodes import SceneNode
from ...store.model.source import SceneSource

NO_CLASS = "none"

_class_name_cache: WeakKeyDictionary[SceneNode, dict[int, str]] = WeakKeyDictionary()


def get_cached_class_names(store: SceneSource, node: SceneNode) -> dict[int, str]:
    """Return a node's class names by ID."""
    if node not in _class_name_cache:
        _class_name_cache[node] = store.read_class_names(node)
    return _class_name_cache[node]


def parse_class_selection(text: str, store: SceneSource, node: SceneNode) -> frozenset[int] | None:
    """Parse `Object.luxar.classes`: comma-separated names or IDs (`#3`). Return None for all."""
    if not text.strip():
        return None
    names = get_cached_class_names(store, node)
    ids_by_token = {f"{prefix}{class_id}": class_id for class_id in names for prefix in ("", "#")}
    ids_by_token |= {name: class_id for class_id, name in names.items()}
    tokens = [text] if text in ids_by_token else filter(None, map(str.strip, text.split(",")))
    selected = set()
    for token in tokens:
        if token in ids_by_token:
            selected.add(ids_by_token[token])
        elif token != NO_CLASS:
            examples = ", ".join([*names.values()][:12]) or "no classes"
            raise LuxarError(f"{node.name!r} has no class {token!r}: it has {examples}")
    return frozenset(selected)


def format_class_selection(class_ids: Iterable[int]) -> str:
    """Return the value of `Object.luxar.classes` that shows these classes, whatever their names."""
    return ", ".join(f"#{class_id}" for class_id in sorted(class_ids)) or NO_CLASS
