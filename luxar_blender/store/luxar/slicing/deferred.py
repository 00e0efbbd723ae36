"""Describes the parts of a slice of points or splats without reading their elements."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ....core.blocks import MAX_BLOCK_ROWS, DeferredBlock, PackedBlock
from ....core.quantisation import Doubles
from ....core.thread_pools import ReadProgress
from ...model.source import Query, QueryPart
from . import packed
from .parts import CandidateRows, find_windows
from .splats import locate_shapes
from .sub_lod import SubLod

_PART_BYTES = 20 << 20
_MAX_PART_ROWS = MAX_BLOCK_ROWS * 15 // 16
"""Leaves room for rounding to whole blocks of the index."""


def _locate_columns(sub_lod: SubLod, query: Query) -> packed.ColumnSources:
    sources = packed.locate_columns(sub_lod, query.displayed)
    if sub_lod.kind == "gsplats":
        sources |= locate_shapes(sub_lod, query.displayed)
    has_planes = any(slab.half is None for slab in query.slabs or ())
    if has_planes or None in sources.get("cholesky", ()):  # the CPU then decodes every column
        return {
            name: [source if isinstance(source, float) else None for source in columns]
            for name, columns in sources.items()
        }
    return sources


def _get_box(sub_lod: SubLod, rows: range, query: Query) -> Doubles:
    """Return (2, 3) outer limits of the positions of `rows`; not finite if these are unknown."""
    box, displayed = np.zeros((2, 3)), [*query.displayed]
    if index := sub_lod.stored_index:
        blocks = slice(rows.start // index.block_size, -(-rows.stop // index.block_size))
        extremes = np.array([index.extremes[column][:, blocks] for column in displayed])
        box[:, : len(displayed)] = extremes[:, 0].min(axis=1), extremes[:, 1].max(axis=1)
    elif (bounds := query.leaf.bounds) is not None and max(displayed) < bounds.shape[1]:
        box[:, : len(displayed)] = bounds[:, displayed]
    else:
        box[:] = np.nan
    return box


def describe_parts(
    sub_lods: Sequence[SubLod], query: Query, load_part: Callable[[Query], PackedBlock | None]
) -> Iterator[DeferredBlock]:
    """Yield a block for each part that may have elements; none if the slice is too small."""
    candidates = [CandidateRows(sub_lod, query.slabs or (), ReadProgress()) for sub_lod in sub_lods]
    if (total_count := sum(rows.count for rows in candidates)) < packed.MIN_PACKED_ROWS:
        return
    sources = [_locate_columns(sub_lod, query) for sub_lod in sub_lods]
    row_bytes = max(1, *map(packed.get_row_bytes, sources))
    names = {name for located in sources for name in located}
    column_counts = {name: max(len(s.get(name, ())) for s in sources) for name in names}
    # The limits of sizes are not needed, because the index includes them in the boxes.
    extremes = {name: np.zeros((2, 1)) for name in names}
    has_sharpness = any(located.get("sharpness", [0.5]) != [0.5] for located in sources)
    extremes["sharpness"] = np.array([[0.0], [1.0]]) if has_sharpness else np.full((2, 1), 0.5)
    part_count = -(-total_count // min(_PART_BYTES // row_bytes, _MAX_PART_ROWS))
    for part in (QueryPart(index, part_count) for index in range(part_count)):
        windows = find_windows(candidates, part)
        if not (count := sum(window_count for _, window_count in windows)):
            continue
        load = partial(load_part, replace(query, part=part))
        pairs = zip(sub_lods, windows, strict=True)
        boxes = [_get_box(sub_lod, rows, query) for sub_lod, (rows, _) in pairs if rows]
        box = np.array([np.min(boxes, axis=(0, 1)), np.max(boxes, axis=(0, 1))])
        if not np.isfinite(box).all():
            if (block := load()) is None:
                continue
            box = block.extremes["positions"]
        yield DeferredBlock(count, row_bytes, column_counts, extremes | {"positions": box}, load)
