"""Reads neurons from SWC files."""

from array import array
from functools import partial
from pathlib import Path

import numpy as np

from ...core import limits
from ...core.attributes import format_value
from ...core.filesystem import extend_path
from ...errors import StoreError
from .choices import ColumnChoices
from .roles import assign_roles
from .source import TableSource
from .table import Column, Table, find_rows

_FIELDS = ("id", "type", "x", "y", "z", "radius", "parent")


def open_file(path: Path, columns: str) -> TableSource:
    return TableSource(path, columns, partial(_read_table, path))


def _read_table(path: Path, choices: ColumnChoices) -> Table:
    context, extended_path = str(path), extend_path(path)
    limits.check_limit(extended_path.stat().st_size, limits.MAX_TABLE_BYTES, "bytes", context)
    values = array("d")
    with extended_path.open(encoding="utf-8-sig", errors="replace") as file:
        for line_number, line in enumerate(file, 1):
            if not (cells := line.partition("#")[0].split()):
                continue
            try:
                # Extended SWC files have further fields.
                values.extend([float(cells[index]) for index in range(len(_FIELDS))])
            except (ValueError, IndexError):
                raise StoreError(
                    f"{context}: line {line_number:,} is {format_value(line.strip())}; expected "
                    f"the numbers {', '.join(_FIELDS)}"
                ) from None
    columns: dict[str, Column] = dict(
        zip(_FIELDS, np.frombuffer(values).reshape(-1, len(_FIELDS)).T, strict=True)
    )
    ids, parent_ids = columns["id"], columns.pop("parent")
    # Roots have the parent -1 or, from some tracers, 0.
    children = np.flatnonzero((parent_ids > 0) | ((parent_ids == 0) & (ids == 0).any()))
    parents = find_rows(ids, parent_ids[children], "node", context)
    return Table(
        error_context=context,
        choices=choices,
        columns=columns,
        roles=assign_roles([*columns], choices, context),
        units={},
        links=np.column_stack([parents, children.astype(np.uint32)]),
        is_neuron=True,
    )
