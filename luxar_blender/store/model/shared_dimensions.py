"""Converting and merging the same-named dimensions of different stores."""

from dataclasses import replace

from ...core.attributes import format_value
from ...core.units import find_conversion_factor, round_product
from .dimensions import Dimension


def find_coordinate_factor(source: Dimension, target: Dimension) -> float | None:
    """Return the factor from `source` to `target` coordinates; None for inconvertible units."""
    factor = find_conversion_factor(source.unit, target.unit)
    return factor and round_product(factor * source.scale / target.scale)


def convert_position(position: float, source: Dimension, target: Dimension) -> float | None:
    """Return a `source` position in `target` coordinates; None if `target` lacks that category.

    Where neither category names nor units relate the two, the number is unchanged.
    """
    if not (source.categories or target.categories):
        return position * (find_coordinate_factor(source, target) or 1.0)
    if source.categories == target.categories or not has_common_category(source, target):
        return position
    index = round(source.snap_position(position))
    name = source.categories[index] if 0 <= index < len(source.categories) else None
    return float(target.categories.index(name)) if name in target.categories else None


def has_common_category(first: Dimension, second: Dimension) -> bool:
    return not {*first.categories}.isdisjoint(second.categories)


def convert_dimension(source: Dimension, target: Dimension) -> Dimension:
    """Return `source` with its range and step in the unit and scale of `target`, if convertible."""
    factor = find_coordinate_factor(source, target)
    if factor is None or source.categories or target.categories:
        return source
    low, high, step = (
        value if factor == 1 else round_product(value * factor, digit_count=13)
        for value in (*source.range, source.step)
    )
    return replace(source, unit=target.unit, scale=target.scale, range=(low, high), step=step)


def merge_dimensions(shared: Dimension, added: Dimension) -> Dimension:
    """Return `shared` extended to cover `added`. Its existing positions keep their meaning."""
    added = convert_dimension(added, shared)
    categories = tuple(dict.fromkeys((*shared.categories, *added.categories)))
    bounds = (*shared.range, *added.range, *((0.0, len(categories) - 1.0) if categories else ()))
    # The step of a dimension with a single position is arbitrary.
    steps = [axis.step for axis in (shared, added) if axis.range[0] < axis.range[1]]
    return replace(
        shared,
        range=(min(bounds), max(bounds)),
        step=1.0 if categories else min(steps, default=shared.step),
        discrete=bool(categories) or (shared.discrete and added.discrete),
        categories=categories,
    )


def describe_mismatch(shared: Dimension, added: Dimension, store_name: str) -> str | None:
    """Return a warning if the store's dimension `added` cannot follow `shared` in full."""
    subject = f"Dimension {format_value(added.name)} of {format_value(store_name)}"
    if shared.categories and added.categories:
        if missing := [name for name in shared.categories if name not in added.categories]:
            return (
                f"{subject} lacks the categories {format_value(missing)}; there the store is empty"
            )
    elif _count_same_frames(shared, added):
        return None
    elif not (shared.categories or added.categories or find_coordinate_factor(added, shared)):
        return (
            f"{subject} has {describe_unit(added)}, which cannot be converted to the scene's "
            f"({describe_unit(shared)}); both use the same number"
        )
    return None


def _count_same_frames(first: Dimension, second: Dimension) -> bool:
    """Images and tables number their time points along `t`, whether or not they have a unit."""
    has_frames = "frame" in (first.unit, second.unit)
    return has_frames and first.name == "t" and first.step == second.step == 1


def describe_unit(dimension: Dimension) -> str:
    return f"unit {format_value(dimension.unit)}" if dimension.unit.strip() else "no unit"
