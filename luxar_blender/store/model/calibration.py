"""A voxel size that the user has entered, in place of the file's."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from ...core.attributes import format_value
from ...core.units import parse_unit
from ...errors import LuxarError
from .dimensions import Dimension

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TERM = re.compile(rf"\s*(?:([xyzXYZ])\s*=\s*)?({_NUMBER})\s*(\D*?)\s*")
_SEPARATOR = re.compile(r"[,;×]|x(?=\s*[\d.])")


def calibrate_dimensions(dimensions: Sequence[Dimension], text: str) -> tuple[Dimension, ...]:
    """Return an image's `dimensions` with a voxel size such as `0.2, 0.2, 1 µm` or `z=1 µm`."""
    if not text.strip():
        return tuple(dimensions)
    names = [dimension.name for dimension in dimensions if dimension.spatial]
    matches = [_TERM.fullmatch(term) for term in _SEPARATOR.split(text)]
    terms = [match.groups() for match in matches if match]
    is_named = all(name for name, _, _ in terms)
    sizes = {
        (name or default).lower(): (float(number), parse_unit(unit or terms[-1][2]))
        for default, (name, number, unit) in zip(names, terms, strict=False)
    }
    if (
        len(sizes) != len(matches)
        or not (sizes.keys() <= {*names} if is_named else [*sizes] == names)
        or not all(
            0 < size < math.inf and unit.quantity == "length" for size, unit in sizes.values()
        )
    ):
        example = ", ".join(["0.2", "0.2", "1"][: len(names)])
        raise LuxarError(
            f"voxel_size is the lengths along {', '.join(names)} with a unit, as in "
            f"'{example} um' or '{names[-1]}=1 um', not {format_value(text)}"
        )
    return tuple(
        replace(axis, unit=sizes[axis.name][1].symbol, scale=sizes[axis.name][0] / axis.step)
        if axis.name in sizes
        else axis
        for axis in dimensions
    )


def format_voxel_size(dimensions: Sequence[Dimension]) -> str:
    """Return the size of an image's voxels as text, with `?` where it is unknown."""
    return ", ".join(
        f"{axis.name}={axis.step * axis.scale:.6g} {axis.unit}"
        if parse_unit(axis.unit).quantity != "pixel"
        else f"{axis.name}=?"
        for axis in dimensions
        if axis.spatial
    )
