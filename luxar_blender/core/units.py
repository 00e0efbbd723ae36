"""The table of physical units: their spellings, symbols and conversion factors."""

import math
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple


class Unit(NamedTuple):
    symbol: str
    quantity: str
    """Units of one quantity are convertible."""
    size: float
    """In the quantity's base unit, such as metres or seconds."""


_PREFIXES = {
    "f": ("femto", 1e-15),
    "p": ("pico", 1e-12),
    "n": ("nano", 1e-9),
    "µ": ("micro", 1e-6),
    "m": ("milli", 1e-3),
    "c": ("centi", 1e-2),
    "d": ("deci", 1e-1),
    "": ("", 1.0),
    "k": ("kilo", 1e3),
    "M": ("mega", 1e6),
}
_PREFIXED_UNITS = (
    ("m", "length", ("meter", "metre")),
    ("s", "time", ("second", "sec")),
    ("M", "concentration", ("molar",)),
)
_YEAR = 365.25 * 86400
_PARSEC = 3.085677581491367e16
_OTHER_UNITS = {
    Unit("µm", "length", 1e-6): ("micron",),
    Unit("Å", "length", 1e-10): ("angstrom", "ångström"),
    Unit("inch", "length", 0.0254): ("in", "inches"),
    Unit("foot", "length", 0.3048): ("ft", "feet"),
    Unit("yd", "length", 0.9144): ("yard",),
    Unit("mi", "length", 1609.344): ("mile",),
    Unit("au", "length", 149_597_870_700.0): ("astronomical unit",),
    Unit("ly", "length", 299_792_458 * _YEAR): ("light year", "light-year"),
    Unit("pc", "length", _PARSEC): ("parsec",),
    Unit("kpc", "length", 1e3 * _PARSEC): ("kiloparsec",),
    Unit("Mpc", "length", 1e6 * _PARSEC): ("megaparsec",),
    Unit("µs", "time", 1e-6): ("usec", "µsec"),
    Unit("ms", "time", 1e-3): ("msec",),
    Unit("min", "time", 60.0): ("minute", "min"),
    Unit("h", "time", 3600.0): ("hour", "hr"),
    Unit("hpf", "time", 3600.0): (),
    Unit("d", "time", 86400.0): ("day",),
    Unit("dpf", "time", 86400.0): (),
    Unit("wk", "time", 7 * 86400.0): ("week",),
    Unit("yr", "time", _YEAR): ("year", "yr"),
    Unit("kyr", "time", 1e3 * _YEAR): (),
    Unit("Myr", "time", 1e6 * _YEAR): (),
    Unit("Gyr", "time", 1e9 * _YEAR): (),
    Unit("rad", "angle", 1.0): ("radian",),
    Unit("deg", "angle", math.pi / 180): ("degree", "°"),
    Unit("px", "pixel", 1.0): ("pixel", "voxel", "vox"),
    Unit("frame", "frame", 1.0): ("frame",),
}


def _list_units() -> Iterator[tuple[Unit, tuple[str, ...]]]:
    for symbol, quantity, names in _PREFIXED_UNITS:
        for prefix, (prefix_name, size) in _PREFIXES.items():
            if quantity == "concentration" and size > 1:
                continue  # `MM` is more likely millimetres than megamolar
            yield Unit(prefix + symbol, quantity, size), tuple(prefix_name + name for name in names)
    yield from _OTHER_UNITS.items()


def _normalize_text(text: str) -> str:
    """Strip whitespace and replace both Unicode micro signs with `u`."""
    return unicodedata.normalize("NFKC", text).strip().replace("μ", "u")


_BY_SYMBOL = {_normalize_text(unit.symbol): unit for unit, _ in _list_units()}
# Reversed, so that the first of the symbols that differ only in case wins: `MM` is `mm`.
_BY_LOWERCASE_NAME = {
    _normalize_text(spelling).lower(): unit
    for unit, names in reversed([*_list_units()])
    for spelling in (unit.symbol, *names, *(f"{name}s" for name in names))
}


def parse_unit(text: str) -> Unit:
    """Return the unit that `text` spells. An unknown or empty one converts only to itself."""
    key = _normalize_text(text)
    unit = _BY_SYMBOL.get(key) or _BY_LOWERCASE_NAME.get(key.lower())
    return unit or Unit(text.strip(), f"unknown:{key}", 1.0)


def find_conversion_factor(source: str, target: str) -> float | None:
    """Return how many `target` units one `source` unit is, or None if they are not convertible."""
    source_unit, target_unit = parse_unit(source), parse_unit(target)
    if source_unit.quantity != target_unit.quantity:
        return None
    return round_product(source_unit.size / target_unit.size)


def round_product(value: float, digit_count: int = 15) -> float:
    """Remove the binary rounding error of a conversion, as in 1000.0000000000001."""
    return float(f"{value:.{digit_count}g}")
