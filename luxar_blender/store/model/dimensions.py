"""The dimensions of a scene, and slices through them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...core import limits
from ...core.attributes import Attributes, format_value, is_number
from ...errors import StoreError


@dataclass(frozen=True, kw_only=True)
class Dimension:
    """One column of every coordinate array."""

    name: str
    unit: str = ""
    description: str = ""
    display: bool = True
    """Whether the store shows it as X, Y or Z."""
    range: tuple[float, float] = (0.0, 1.0)
    step: float = 1.0
    discrete: bool = False
    spatial: bool = True
    """Whether elements have an extent along it."""
    cyclic: bool = False
    categories: tuple[str, ...] = ()
    scale: float = 1.0
    """The physical size of one coordinate unit, in `unit`."""

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Return the dimension whose `asdict` form has passed through JSON."""
        tuples: dict[str, Any] = {key: tuple(values[key]) for key in ("range", "categories")}
        return cls(**{**values, **tuples})

    @property
    def step_count(self) -> int:
        """The number of positions from the start of the range, a step apart."""
        low, high = self.range
        return math.floor(min((high - low) / self.step + 1e-4, 2.0**53)) + 1

    def snap_position(self, value: float | str) -> float:
        """Return the nearest valid position. A category may be given by name."""
        if isinstance(value, str):
            if value not in self.categories:
                category_names = format_value(self.categories)
                raise StoreError(
                    f"{format_value(self.name)} has no category {format_value(value)}: "
                    f"{category_names}"
                )
            return float(self.categories.index(value))
        if not math.isfinite(value):
            raise StoreError(f"{value} is not a position along {format_value(self.name)}")
        low, high = self.range
        if not self.cyclic or high == low:
            value = min(max(value, low), high)
        if self.discrete:
            index = math.floor(min(max((value - low) / self.step + 0.5, -(2.0**53)), 2.0**53))
            index = index % self.step_count if self.cyclic else min(index, self.step_count - 1)
            return low + self.step * index
        return float(value if low <= value <= high else low + (value - low) % (high - low))


@dataclass(frozen=True)
class Slice:
    """The dimensions displayed as X, Y and Z, and the position along the others."""

    displayed: tuple[int, ...]
    """One to three columns."""
    position: tuple[float, ...]
    """A value for every dimension; those of the displayed ones have no effect."""

    @cached_property
    def hidden(self) -> tuple[int, ...]:
        return tuple(i for i in range(len(self.position)) if i not in self.displayed)

    def project_bounds(self, bounds: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return (2, D) bounds as (2, 3) bounds along X, Y and Z."""
        box = np.zeros((2, 3))
        for axis, column in enumerate(self.displayed):
            if column < bounds.shape[1]:
                box[:, axis] = bounds[:, column]
        return box


def make_slice(
    dimensions: Sequence[Dimension],
    base_slice: Slice,
    values: Mapping[str, float | str],
    displayed: Sequence[str] | None,
) -> Slice:
    """Return `base_slice` with the positions in `values` and the `displayed` dimensions."""
    columns = {dimension.name: i for i, dimension in enumerate(dimensions)}
    for name in (*values, *(displayed or ())):
        if name not in columns:
            raise StoreError(
                f"no dimension {format_value(name)}; the scene has {format_value([*columns])}"
            )
    position = list(base_slice.position)
    for name, value in values.items():
        position[columns[name]] = dimensions[columns[name]].snap_position(value)
    displayed_columns = (
        base_slice.displayed if displayed is None else tuple(columns[name] for name in displayed)
    )
    if not 1 <= len(displayed_columns) == len({*displayed_columns}) <= 3:
        raise StoreError("one to three different dimensions must be displayed")
    return Slice(displayed_columns, tuple(position))


def get_initial_slice(dimensions: Sequence[Dimension], viewer_config: Attributes) -> Slice:
    """Return the slice that the viewer displays first."""
    authored = viewer_config.get_child("dimensions").get_list("current_step")
    position = []
    for i, dimension in enumerate(dimensions):
        low, high = dimension.range
        default = low if dimension.discrete else low / 2 + high / 2
        is_authored = i < len(authored) and is_number(authored[i])
        position.append(dimension.snap_position(authored[i] if is_authored else default))
    return Slice(tuple(i for i, d in enumerate(dimensions) if d.display), tuple(position))


def read_dimensions(root: Attributes, bounds: NDArray[np.float64] | None) -> tuple[Dimension, ...]:
    """Read the declared dimensions, or generate defaults for a store that declares none."""
    entries = root.get_child("scene_dimensions").get_list("dimensions")
    count = len(entries) or root.get_int(
        "ndim", 3 if bounds is None else bounds.shape[1], minimum=1
    )
    limits.check_limit(count, limits.MAX_DIMENSION_COUNT, "dimensions", root.error_context)
    entries = entries or [_build_default_entry(root, column) for column in range(count)]
    extents = [] if bounds is None else bounds.T.tolist()
    dimensions = tuple(
        _parse_dimension(Attributes(entry, f"{root.error_context}, dimension {i}"), i, extents)
        for i, entry in enumerate(entries)
    )
    if len({dimension.name for dimension in dimensions}) < count:
        raise StoreError(f"{root.error_context}: two dimensions have the same name")
    if not 1 <= sum(dimension.display for dimension in dimensions) <= 3:
        raise StoreError(f"{root.error_context}: one to three dimensions must be displayed")
    return dimensions


def _build_default_entry(root: Attributes, column: int) -> dict[str, object]:
    """A standalone fit displays its first three columns, and may declare names and units."""
    metadata = root.get_list("dimension_metadata")
    entry = Attributes(metadata[column] if column < len(metadata) else {}, root.error_context)
    is_displayed = column < 3
    return {
        "name": entry.get_string("name", "") or ("XYZ"[column] if is_displayed else f"dim{column}"),
        "unit": entry.get_string("unit", "px" if is_displayed else ""),
        "display": is_displayed,
        "discrete": not is_displayed,
    }


def _parse_dimension(entry: Attributes, column: int, extents: list[list[float]]) -> Dimension:
    categories = entry.get_strings("categories")
    display = entry.get_bool("display", True)
    extent = extents[column] if column < len(extents) else (0.0, 1.0)
    default_range = (0.0, len(categories) - 1.0) if categories else extent
    low, high = entry.get_interval("range") or default_range
    if not 0 <= high - low < math.inf:
        raise entry.make_error("range", "a minimum and a maximum")
    if (step := entry.get_float("step", 1.0)) <= 0:
        raise entry.make_error("step", "a positive number")
    if (scale := entry.get_float("scale", 1.0)) <= 0:
        raise entry.make_error("scale", "a positive number")
    return Dimension(
        name=entry.get_string("name", f"dim{column}"),
        unit=entry.get_string("unit", ""),
        description=entry.get_string("description", ""),
        display=display,
        range=(low, high),
        step=step,
        discrete=entry.get_bool("discrete") or bool(categories),
        spatial=entry.get_bool("spatial", display),
        cyclic=entry.get_bool("cyclic"),
        categories=categories,
        scale=scale,
    )
