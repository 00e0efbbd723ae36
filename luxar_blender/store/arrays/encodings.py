"""Luxar's array encodings: from stored codes to values.

`broadcasted` and `array_ref` define row storage, not value mappings; array.py handles them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.attributes import Attributes, format_value
from ...core.quantisation import CURVES, Dequantiser
from ...errors import StoreError

type Columns = int | list[int] | slice
"""Last-axis selector: one column for all codes, or one for each column of the codes."""
type DecodeFunction = Callable[[NDArray[Any], Columns], NDArray[Any]]

UNQUANTISED_ENCODINGS = (
    "none",
    "float16",
    "float32",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "broadcasted",
)
_NUMBER_TYPES = {np.dtype(code).name: np.dtype(code) for code in "bhiqBHIQefd"}


@dataclass(frozen=True)
class Encoding:
    """How the codes of one array become values."""

    dtype: np.dtype[Any]
    """The type of the values."""
    decode_function: DecodeFunction | None = None
    """None where the codes are the values."""
    width: int | None = None
    """The number of values per code, if the codes index the rows of a lookup table."""
    zero_columns: frozenset[int] = frozenset()
    """Columns that are known to be all zero."""
    mapping: Dequantiser | NDArray[Any] | None = None
    """The formula or the lookup table of `decode_function`."""

    def decode(self, codes: NDArray[Any], columns: Columns = slice(None)) -> NDArray[Any]:
        """Return decoded values. With a row lookup table, `codes` has a single column."""
        if self.decode_function is None:
            return codes
        with np.errstate(all="ignore"):  # overflowed values are dropped and counted later
            values = self.decode_function(codes, columns)
            if self.dtype.kind in "ui":
                bounds = np.iinfo(self.dtype)
                values = np.rint(np.clip(values, bounds.min, bounds.max))
            return values.astype(self.dtype, copy=False)


def read_encoding(spec: Attributes, stored_dtype: np.dtype[Any], column_count: int) -> Encoding:
    """Parse the `encoding` attribute of an array whose last axis has `column_count` entries."""
    name = spec.get_string("name", "none")
    if name in UNQUANTISED_ENCODINGS:
        return Encoding(stored_dtype.newbyteorder("="))
    if name not in _QUANTISED_ENCODINGS:
        raise StoreError(
            f"{spec.error_context}: unknown encoding {format_value(name)}; is the add-on too old?"
        )
    family, bits = _QUANTISED_ENCODINGS[name]
    if stored_dtype.kind != "u":
        raise StoreError(
            f"{spec.error_context}: {name} needs unsigned integers, not {stored_dtype.name}"
        )
    dtype = _NUMBER_TYPES.get(spec.get_string("original_dtype", "float32"))
    if dtype is None:
        raise spec.make_error("original_dtype", "a number type")
    if family == "lut":
        return _build_lut_encoding(spec, dtype)
    bits = spec.get_int("bits", bits)
    if not 2 <= bits <= 8 * stored_dtype.itemsize:
        raise spec.make_error("bits", f"2 to {8 * stored_dtype.itemsize}")
    max_code = 2.0**bits - 1
    curve, _, scope = family.rpartition("_")
    if scope == "perchannel":
        low = spec.require_floats("col_lo", column_count)
        high = spec.require_floats("col_hi", column_count)
        zero_level = curve == "geolog" or (curve != "linear" and spec.get_bool("zero_level"))
        with np.errstate(over="ignore"):
            span = np.maximum(high - low, 1e-30)
        zero_columns = (
            [] if curve == "geolog" else np.flatnonzero((low == 0) & (high == 0)).tolist()
        )
        dequantiser = Dequantiser(low, span, max_code, curve, zero_level)
        return _build_quantised_encoding(dtype, dequantiser, zero_columns)
    first, last = (
        spec.require_float(end) if isinstance(end, str) else end for end in _RANGE_ENDPOINTS[curve]
    )
    low, span = np.full(column_count, first), np.full(column_count, last - first)
    return _build_quantised_encoding(
        dtype, Dequantiser(low, span, max_code, curve, curve == "geolog")
    )


def _build_quantised_encoding(
    dtype: np.dtype[Any], dequantiser: Dequantiser, zero_columns: Iterable[int] = ()
) -> Encoding:
    def decode_codes(codes: NDArray[Any], columns: Columns) -> NDArray[Any]:
        return dequantiser.select_columns(columns).decode(codes)

    return Encoding(dtype, decode_codes, zero_columns=frozenset(zero_columns), mapping=dequantiser)


def _build_lut_encoding(spec: Attributes, dtype: np.dtype[Any]) -> Encoding:
    by_row = spec.get_string("lut_mode", "scalar") == "row"
    try:
        table = np.array(spec.get_list("lut"), np.float64)
    except (ValueError, TypeError, OverflowError):
        table = np.empty(0)
    if table.ndim != 1 + by_row or not table.size:
        raise spec.make_error("lut", "a table of numbers")
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            table = np.asfortranarray(table, dtype)  # long reads take one column at a time

    def decode_codes(codes: NDArray[Any], columns: Columns) -> NDArray[Any]:
        if codes.max(initial=0) >= len(table):
            raise StoreError(f"{spec.error_context}: a code lies outside the lookup table")
        if not by_row:
            return table.take(codes)
        return table[:, columns].take(codes.reshape(len(codes)), axis=0)

    return Encoding(dtype, decode_codes, table.shape[1] if by_row else None, mapping=table)


_RANGE_ENDPOINTS: dict[str, tuple[str | float, str | float]] = {
    "": (0.0, 1.0),
    "bounded": ("min", "max"),
    "log": (0.0, "max_log"),
    "geolog": ("min_log", "max_log"),
}
"""Range endpoints, as constants or attribute keys, of the scalar encodings; "" is rgb."""
_QUANTISED_ENCODINGS = {
    f"{family}_{'u' if family.endswith('channel') else 'uint'}{bits}": (family, bits)
    for family in (
        *("lut", "rgb", "bounded_scalar", "log_scalar", "geolog_scalar"),
        *(f"{curve}_perchannel" for curve in ("linear", *CURVES)),
    )
    for bits in (8, 16)
}
