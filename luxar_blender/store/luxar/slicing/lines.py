"""Slices lines: each segment is clipped to every slab."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ....core.attributes import Attributes
from ....core.blocks import expand_rows
from ....core.thread_pools import ReadProgress
from ....errors import StoreError
from ...arrays.reading import ReadPlan
from ...model.colors import as_floats
from ...model.nodes import SceneNode
from ...model.slabs import Slab
from .selection import is_within_slabs, read_slab_offsets, select_primitives
from .slice_builder import SliceBuilder, all_vertices_pass, create_builder, plan_common_fields
from .sub_lod import SubLod

RIBBON_COST_THRESHOLD = 2_000_000
"""From this cost on, the viewer draws all the lines of a scene as ribbons."""


def estimate_line_cost(node: SceneNode) -> float:
    """Return the viewer's estimate of the cost of the lines in a node: wide segments count more."""
    if node.kind != "lines":
        costs = [estimate_line_cost(child) for child in node.children]
        return max(costs, default=0.0) if node.kind == "lod" else sum(costs)
    try:
        diagonal = _compute_diagonal(node, node.attributes.get_child("vertex_ordering"))
        width = node.attributes.get_float("max_width", 0.0)
    except StoreError:  # an invalid hint on one node must not fail the others
        return node.element_count
    return node.element_count * max(1.0, 1024 / 1.5 * width / diagonal if diagonal else 0.0)


def _compute_diagonal(node: SceneNode, ordering: Attributes) -> float:
    if ordering.get_list("ordering_min"):
        low = ordering.require_floats("ordering_min")
        if diagonal := float(
            np.linalg.norm(ordering.require_floats("ordering_max", len(low)) - low)
        ):
            return diagonal
    return 0.0 if node.bounds is None else float(np.linalg.norm(node.bounds[1] - node.bounds[0]))


def read_lines(
    sub_lod: SubLod, displayed: Sequence[int], slabs: Sequence[Slab], progress: ReadProgress
) -> SliceBuilder:
    segments, rows = select_primitives(sub_lod, slabs, progress)
    plan = ReadPlan(progress)
    tables = plan_common_fields(plan, sub_lod, rows, displayed)
    plan.execute()
    builder = create_builder(tables, rows, segments)
    if slabs and len(rows):
        builder.fields["offsets"] = read_slab_offsets(sub_lod, rows, slabs, progress)
        builder.unvalidated_fields.add("offsets")
    builder.drop_invalid_elements()
    if "offsets" in builder.fields:
        _clip_segments(builder, builder.fields.pop("offsets"), slabs)
    return builder


def _clip_segments(
    builder: SliceBuilder, offsets: NDArray[np.float32], slabs: Sequence[Slab]
) -> None:
    assert builder.indices is not None
    is_visible = all_vertices_pass(is_within_slabs(offsets, slabs), builder.indices)
    candidates = np.flatnonzero(~is_visible)
    segments = builder.indices[candidates]
    enter, leave = np.zeros(len(segments)), np.ones(len(segments))
    for column, slab in zip(offsets.T, slabs, strict=True):
        half = slab.half or 0.0
        start, end = column[segments.T].astype(np.float64)
        crossings = (-half - start) / (end - start), (half - start) / (end - start)
        is_parallel = start == end
        first, last = np.minimum(*crossings), np.maximum(*crossings)
        first, last = np.maximum(enter, first), np.minimum(leave, last)
        is_inside = np.abs(start) <= half
        enter = np.where(is_parallel, enter, first)
        leave = np.where(is_parallel, leave * is_inside, last)
    is_visible[candidates] = enter < leave
    fractions = np.stack([enter, leave], axis=1)
    is_clipped = (fractions != (0, 1)) & is_visible[candidates, None]
    if is_clipped.any():
        _add_clipped_vertices(builder, segments, is_clipped, fractions[is_clipped])
        builder.indices[candidates] = segments
    builder.filter_primitives(is_visible)


def _add_clipped_vertices(
    builder: SliceBuilder,
    segments: NDArray[np.uint32],
    is_clipped: NDArray[np.bool_],
    fractions: NDArray[np.float64],
) -> None:
    """Append a vertex for each clipped end, interpolated at `fractions` along its segment."""
    count = len(builder.rows)
    first, second = segments[np.nonzero(is_clipped)[0]].T
    for name, values in builder.fields.items():
        if len(values) == count:
            values = as_floats(values)
            weights = fractions.reshape(-1, *(1,) * (values.ndim - 1))
            interpolated = values[first] * (1 - weights) + values[second] * weights
            builder.fields[name] = np.concatenate([values, interpolated], dtype=np.float32)
    rows = expand_rows(builder.rows)
    builder.rows = np.concatenate([rows, rows[np.where(fractions <= 0.5, first, second)]])
    builder.fields["cut"] = np.arange(len(builder.rows)) >= count
    segments[is_clipped] = np.arange(count, len(builder.rows))
    builder.bounds = None
