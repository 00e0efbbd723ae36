"""Converts a table's lengths to one unit."""

import numpy as np
from numpy.typing import NDArray

from ...core import limits
from ...core.attributes import format_value
from ...core.units import find_conversion_factor, parse_unit
from ...errors import StoreError
from .display import sample_rows
from .table import Table


def get_length_unit(table: Table) -> str:
    """Return the symbol of the unit of x, in which the table is drawn; empty if it is unknown."""
    return parse_unit(table.choices.unit or table.get_unit("x")).symbol


def read_lengths(table: Table, role: str) -> NDArray[np.float32] | None:
    """Return a role's column in the unit of x, which a column without a unit is assumed to have."""
    if (values := table.get_column(role)) is None:
        return None
    unit, x_unit = table.get_unit(role), table.get_unit("x") or table.choices.unit
    factor = find_conversion_factor(unit, x_unit) if unit and x_unit else 1.0
    if factor is None:
        raise StoreError(
            f"{table.error_context}: column {format_value(table.roles[role])} has the unit "
            f"{format_value(unit)}, which cannot be converted to the {format_value(x_unit)} of x; "
            f"convert it, or omit it with columns='{role}=none'"
        )
    return (values if factor == 1 else values * factor).astype(np.float32, copy=False)


def read_sizes(table: Table, role: str) -> NDArray[np.float32] | None:
    """Return a role's lengths, with the median for invalid ones; None if none is positive."""
    if (sizes := read_lengths(table, role)) is None:
        return None
    is_valid = (sizes > 0) & (sizes < limits.MAX_COORDINATE)
    if not (invalid_count := len(sizes) - np.count_nonzero(is_valid)):
        return sizes
    if invalid_count == len(sizes):
        return None
    table.warnings.append(
        f"{invalid_count:,} rows have no positive {format_value(table.roles[role])}, and are drawn "
        "with the median"
    )
    return np.where(is_valid, sizes, np.median(sample_rows(sizes[is_valid])))
