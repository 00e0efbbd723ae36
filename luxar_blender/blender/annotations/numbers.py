"""Tick values, and formatting of numbers and units for figures."""

import math

from ...core.units import find_conversion_factor, parse_unit

_METRIC_UNITS = ("pm", "nm", "µm", "mm", "m", "km")
"""The units between which a label switches, smallest first."""


def floor_to_nice_number(limit: float) -> float:
    """Return the largest of 1, 2 or 5 times a power of ten that is at most `limit`."""
    power = 10.0 ** math.floor(math.log10(limit))
    return next((power * mantissa for mantissa in (5, 2) if power * mantissa <= limit), power)


def compute_ticks(low: float, high: float) -> list[float]:
    """Return a few round values between `low` and `high`."""
    step = floor_to_nice_number(abs(high - low) / 2)
    first, last = math.ceil(min(low, high) / step), math.floor(max(low, high) / step)
    return [index * step for index in range(first, last + 1)]


def format_number(value: float, precision: float | None = None) -> str:
    """Format `value` rounded to `precision`, or to six significant digits."""
    if precision:
        value = round(value, -math.floor(math.log10(precision)))
    mantissa, _, exponent = f"{value + 0.0:.{12 if precision else 6}g}".partition("e")
    return (f"{mantissa}e{int(exponent)}" if exponent else mantissa).replace("-", "−")


def format_unit(unit: str) -> str:
    """Return a unit's symbol; a count such as `frames` or `voxels` keeps its spelling."""
    parsed = parse_unit(unit)
    return unit.strip() if parsed.quantity in ("pixel", "frame") else parsed.symbol


def format_length(length: float, unit: str) -> str:
    """Format a length, rescaling a metric unit if it is out of range: 2000 nm is `2 µm`."""
    unit = format_unit(unit)
    if unit in _METRIC_UNITS and not 0.1 <= length < 1000:
        lengths = {
            name: length * (find_conversion_factor(unit, name) or 0) for name in _METRIC_UNITS
        }
        fitting = (name for name in reversed(_METRIC_UNITS) if lengths[name] >= 0.999999)
        unit = next(fitting, _METRIC_UNITS[0])
        length = lengths[unit]
    return f"{format_number(length)} {unit}".strip()
