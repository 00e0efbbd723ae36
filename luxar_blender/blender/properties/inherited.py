"""Properties of `Object.luxar` that show an ancestor's value while they are unset."""

from collections.abc import Callable
from typing import Any

from ..data import inheritance
from .declared import EDITABLE_OPTIONS


def define_inherited(
    define: Callable[..., Any],
    key: str,
    label: str,
    get_default: Callable[[Any], Any] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Return the annotation of property `key`. `get_default` applies if no ancestor has it set."""

    def get_inherited(settings: Any, value: Any, is_set: bool) -> Any:
        obj = None if is_set else settings.id_data
        while obj and (obj := inheritance.find_luxar_parent(obj)):
            if obj.luxar.is_property_set(key):
                inherited, rna_property = getattr(obj.luxar, key), obj.luxar.bl_rna.properties[key]
                is_enum = rna_property.type == "ENUM"
                return rna_property.enum_items[inherited].value if is_enum else inherited
        return get_default(settings) if get_default and not is_set else value

    options = {**EDITABLE_OPTIONS, **options}
    return {key: define(name=label, get_transform=get_inherited, **options)}
