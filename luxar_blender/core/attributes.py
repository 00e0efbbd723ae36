"""Typed access to a store's JSON, with error messages that locate the invalid value."""

import sys
from collections.abc import Mapping
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from ..errors import StoreError


def format_value(value: object) -> str:
    """Return `repr(value)`, truncated to 120 characters, for an error message."""
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:70]}…{text[-49:]}"


def as_mapping(value: object) -> Mapping[str, Any]:
    """Return `value` if it is a JSON object, otherwise an empty mapping."""
    return value if isinstance(value, Mapping) else {}


def is_number(value: object) -> TypeGuard[float]:
    """Return whether a JSON value is a finite number."""
    return type(value) in (int, float) and abs(value) <= sys.float_info.max  # type: ignore[arg-type]


class Attributes:
    """A JSON object. A key that is absent or null gives the default; a wrong type is an error."""

    def __init__(self, values: object, error_context: str) -> None:
        if not isinstance(values, dict):
            raise StoreError(f"{error_context}: expected a JSON object, not {format_value(values)}")
        self.values: Mapping[str, Any] = values
        self.error_context = error_context

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def make_error(self, key: str, expected: str) -> StoreError:
        """Return the error for a missing or invalid value of `key`."""
        actual = format_value(self.values[key]) if key in self else "missing"
        return StoreError(
            f"{self.error_context}: attribute {format_value(key)} is {actual}; expected {expected}"
        )

    def _get_typed(self, key: str, default: Any, value_type: type, expected: str) -> Any:
        value = self.values.get(key)
        if value is None:
            return default
        if not isinstance(value, value_type):
            raise self.make_error(key, expected)
        return value

    def get_string[T](self, key: str, default: T) -> str | T:
        return self._get_typed(key, default, str, "text")

    def get_bool(self, key: str, default: bool = False) -> bool:
        value = self.values.get(key)
        if value not in (None, True, False):
            raise self.make_error(key, "true or false")
        return default if value is None else bool(value)

    def get_float[T](self, key: str, default: T) -> float | T:
        value = self.values.get(key)
        return default if value is None else self.require_float(key)

    def require_float(self, key: str) -> float:
        if not is_number(value := self.values.get(key)):
            raise self.make_error(key, "a finite number")
        return float(value)

    def get_int[T](self, key: str, default: T, minimum: int = 0) -> int | T:
        value = self.values.get(key)
        if value is None:
            return default
        if not is_number(value) or value != int(value) or not minimum <= value < 2**63:
            raise self.make_error(key, f"a whole number from {minimum}")
        return int(value)

    def get_list(self, key: str) -> list[Any]:
        return self._get_typed(key, [], list, "a list")

    def get_strings(self, key: str) -> tuple[str, ...]:
        if not all(isinstance(value, str) for value in self.get_list(key)):
            raise self.make_error(key, "a list of names")
        return tuple(self.get_list(key))

    def require_floats(self, key: str, length: int | None = None) -> NDArray[np.float64]:
        """Return a list of finite numbers, which must be present."""
        values = self.get_list(key)
        if not values or length not in (None, len(values)) or not all(map(is_number, values)):
            raise self.make_error(key, f"{length or 'a list of'} finite numbers")
        return np.array(values, np.float64)

    def get_interval(self, key: str) -> tuple[float, float] | None:
        if key not in self:
            return None
        low, high = self.require_floats(key, 2).tolist()
        return low, high

    def get_child(self, key: str) -> "Attributes":
        """Return a nested object; an empty one if it is absent."""
        values = self._get_typed(key, {}, dict, "a JSON object")
        return Attributes(values, f"{self.error_context}, {format_value(key)}")
