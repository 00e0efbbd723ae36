"""What a frame's elements need of the GPU memory budget. It imports no `gpu`."""

from ...core.geometry import Geometry
from .gpu_context import get_gpu_context

_SORT_BYTES_PER_ELEMENT = 112
"""A record, its tile bin, count and offset, and two copies of its sort key."""
_SORT_BUDGET_FRACTION = 0.75
"""Of the budget that is not for data. The rest is for images and tile lists."""
_MAX_SORTED_COUNT = 1 << 26
"""The records of this many splats fill the largest array texture."""
_FLOAT_PADDING_FACTOR = 1.1
"""Float streams are padded to whole texels, and lines also hold their neighbours."""


def estimate_bytes(geometry: Geometry) -> int:
    """Return the GPU memory that the upload of all of `geometry` takes."""
    return round(geometry.byte_count * (1 if geometry.blocks else _FLOAT_PADDING_FACTOR))


def get_sort_limit() -> int:
    """Return the number of points or splats that can be sorted by depth at once."""
    context = get_gpu_context()
    scratch_bytes = _SORT_BUDGET_FRACTION * (context.budget_bytes - context.data_budget_bytes)
    return min(int(scratch_bytes / _SORT_BYTES_PER_ELEMENT), _MAX_SORTED_COUNT)
