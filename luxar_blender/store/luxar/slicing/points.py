"""Slices points. A point's radius becomes that of its sphere's intersection with the slice."""

from collections.abc import Sequence

import numpy as np

from ....core.blocks import expand_rows
from ....core.thread_pools import ReadProgress
from ...arrays.reading import ReadPlan, compact_rows, read_buffer
from ...model.slabs import Slab
from . import packed
from .selection import read_slab_offsets, select_rows, thicken_planes
from .slice_builder import SliceBuilder, create_builder, plan_common_fields
from .sub_lod import SubLod

_MIN_RADIUS_FRACTION = 1e-6


def read_points(
    sub_lod: SubLod,
    displayed: Sequence[int],
    slabs: Sequence[Slab],
    progress: ReadProgress,
    window: range | None = None,
) -> SliceBuilder:
    max_radius = sub_lod.attributes.get_float("max_radius", 0.1)
    slabs = thicken_planes(sub_lod, slabs)
    rows = select_rows(sub_lod, slabs, progress, window)
    radii = None
    if planes := [slab for slab in slabs if slab.half is None]:
        stored_radii = read_buffer(
            sub_lod.open_attribute("radii", 1), rows, progress=progress
        ).values[:, 0]
        offsets = read_slab_offsets(sub_lod, rows, planes, progress)
        squared_radii = np.square(stored_radii, dtype="f8") - np.einsum(
            "ij,ij->i", offsets, offsets, dtype="f8"
        )
        # NaN and negative radii pass, so that they are counted as dropped.
        is_visible = ~(squared_radii <= np.square(_MIN_RADIUS_FRACTION * max_radius))
        radii = np.copysign(np.sqrt(squared_radii.clip(0)), stored_radii)[is_visible].astype(
            np.float32
        )
        rows = compact_rows(expand_rows(rows)[is_visible])
    elif len(rows) >= packed.MIN_PACKED_ROWS:
        return packed.read_blocks(
            sub_lod, rows, packed.locate_columns(sub_lod, displayed), progress
        )
    plan = ReadPlan(progress)
    tables = plan_common_fields(plan, sub_lod, rows, displayed)
    plan.execute()
    builder = create_builder(tables, rows)
    if radii is not None and len(radii):
        builder.fields["radii"] = radii
        builder.unvalidated_fields.add("radii")
    builder.drop_invalid_elements()
    return builder
