"""The legend that a scene's author wrote: the root attribute `legend`."""

import re
from typing import NamedTuple

from ...core import limits
from ...core.attributes import Attributes
from ...core.viewer_config import Vector, hex_to_linear

MAX_ENTRY_COUNT = 64


class AuthoredLegend(NamedTuple):
    title: str
    entries: tuple[tuple[str, Vector], ...]
    """Each label with its colour in linear RGB."""
    note: str


def read_legend(root: Attributes) -> AuthoredLegend | None:
    """Return the legend in a root node's attributes; None if it has no entries."""
    legend = root.get_child("legend")
    entries = legend.get_list("entries")
    limits.check_limit(len(entries), MAX_ENTRY_COUNT, "entries", legend.error_context)
    if not entries:
        return None
    return AuthoredLegend(
        legend.get_string("title", ""),
        tuple(_read_entry(Attributes(entry, legend.error_context)) for entry in entries),
        legend.get_string("note", ""),
    )


def _read_entry(entry: Attributes) -> tuple[str, Vector]:
    match = re.fullmatch(
        r"\s*#?([0-9a-f]{3}|[0-9a-f]{6})\s*", entry.get_string("color", "").lower()
    )
    if not match:
        raise entry.make_error("color", "an sRGB colour such as #ff8000")
    digits = match[1] if len(match[1]) == 6 else "".join(2 * digit for digit in match[1])
    return entry.get_string("label", ""), hex_to_linear(f"#{digits}")
