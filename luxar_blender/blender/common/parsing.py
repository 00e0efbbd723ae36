"""Parsing values that users type, with error messages that name the valid ones."""

import difflib
import math
import re
from collections.abc import Iterable, Mapping

from ...errors import LuxarError

BOOLEANS = dict.fromkeys(("true", "on", "yes", "1"), True) | dict.fromkeys(
    ("false", "off", "no", "0"), False
)


def format_suggestion(word: str, candidates: Iterable[str]) -> str:
    matches = difflib.get_close_matches(word, candidates, 1)
    return f"; did you mean {matches[0]!r}?" if matches else ""


def parse_choice[T](key: str, text: str, choices: Mapping[str, T]) -> T:
    for name, value in choices.items():
        if name.lower() == " ".join(text.lower().split()):
            return value
    raise LuxarError(f"{key} is one of {', '.join(choices)}, not {text!r}")


def parse_color(key: str, text: str) -> str:
    """Return an sRGB colour as `#rrggbb`."""
    if not (match := re.fullmatch("#?([0-9a-f]{6})", text.strip().lower())):
        raise LuxarError(f"{key} is a colour such as #ff8000, not {text!r}")
    return f"#{match[1]}"


def parse_number(key: str, text: str, limits: tuple[float, float], alternatives: str = "") -> float:
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        value = math.nan
    # The limits have been rounded to 32 bits.
    low, high = limits
    if not (math.isfinite(value) and low - 1e-7 * abs(low) <= value <= high + 1e-7 * abs(high)):
        raise LuxarError(f"{key} is a number from {low:g} to {high:g}{alternatives}, not {text!r}")
    return value
