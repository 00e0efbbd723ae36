"""The earlier slices that Tail Length shows with the current one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...core.units import parse_unit
from .dimensions import Dimension, Slice

MAX_TAIL_LENGTH = 1000


def _is_time(dimension: Dimension) -> bool:
    has_time_unit = parse_unit(dimension.unit).quantity in ("time", "frame")
    return has_time_unit or dimension.name.lower() in ("t", "time", "frame")


def iter_earlier_slices(
    dimensions: Sequence[Dimension], data_slice: Slice, tail_length: int
) -> Iterator[tuple[Slice, float]]:
    """Yield each earlier slice among the last `tail_length` steps, and its factor on opacity.

    The steps are those of time or else of the first hidden dimension without categories.
    """
    columns = [column for column in data_slice.hidden if not dimensions[column].categories]
    if not columns:
        return
    column = max(columns, key=lambda candidate: _is_time(dimensions[candidate]))
    dimension, position = dimensions[column], [*data_slice.position]
    for age in range(1, min(tail_length, dimension.step_count)):
        value = data_slice.position[column] - age * dimension.step
        if (
            dimension.cyclic
            or -1e-3 < (value - dimension.range[0]) / dimension.step < dimension.step_count - 0.5
        ):
            # Snapped, so that it equals the slice that was current `age` steps ago.
            position[column] = dimension.snap_position(value)
            yield replace(data_slice, position=tuple(position)), 1 - age / tail_length
