"""Typed descriptors for Blender properties."""

from collections.abc import Iterable
from typing import Any, Protocol, Self, overload
from warnings import warn

from ..blender.tools.assign import set_from_text
from ..core.viewer_config import linear_to_hex


class BlenderWrapper(Protocol):
    @property
    def blender(self) -> Any: ...


def emit_warnings(messages: Iterable[str]) -> None:
    """Emit `messages` as warnings, attributed to the caller of the API method."""
    for message in messages:
        warn(message, stacklevel=3)


def read_property(group: Any, key: str) -> Any:
    """Return the value of property `key`; colours are formatted as `#rrggbb`."""
    value = getattr(group, key)
    return linear_to_hex(value) if group.bl_rna.properties[key].subtype == "COLOR" else value


class PropertyDescriptor[T]:
    """Proxy for the same-named property of `.blender.luxar`. Rejects out-of-range values."""

    def __set_name__(self, _owner: type, name: str) -> None:
        self._key = name

    @overload
    def __get__(self, wrapper: None, owner: type) -> Self: ...
    @overload
    def __get__(self, wrapper: BlenderWrapper, owner: type) -> T: ...
    def __get__(self, wrapper: BlenderWrapper | None, owner: type) -> Self | T:
        return self if wrapper is None else read_property(wrapper.blender.luxar, self._key)

    def __set__(self, wrapper: BlenderWrapper, value: T) -> None:
        set_from_text(wrapper.blender.luxar, self._key, str(value))
