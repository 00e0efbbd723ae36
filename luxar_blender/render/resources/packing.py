"""Packs geometry into the texel streams that shaders/scene/lib/attributes.glsl reads.

| Stream        | One texel per   | Contents                                               |
|---------------|-----------------|--------------------------------------------------------|
| `positions`   | vertex          | position; radius, width, amplitude or the texture's u  |
| `colors`      | vertex, or one  | RGBA as floats; or RGB or RGBA as bytes                |
| `attributes`  | vertex, or one  | sharpness, scalar                                      |
| `shapes`      | vertex          | splats: L00, L10, L11, L20; meshes: normal, v          |
| `shape_tails` | splat           | L21, L22                                               |
| `indices`     | segment or face | vertex indices; for segments also those of neighbours  |

Integer streams are encoded by `device/integers.py`.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import accumulate, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core import thread_pools
from ...core.geometry import Geometry, Lines, Mesh
from ..device.arrays import get_staging_array
from ..device.integers import LAST_WORD_LIMIT, encode_integers

type Columns = list[NDArray[Any]]
"""Arrays that are interleaved in a stream. One with a single row is broadcast."""
type StreamPackers = dict[str, Callable[[Any], Columns]]
"""For each stream name, the function that returns a geometry's columns."""

_FREE_END, _CUT_END = LAST_WORD_LIMIT - 1, LAST_WORD_LIMIT - 2
_TASK_ROWS = 1 << 17
"""Small enough that a task's rows stay in the CPU cache while each channel is filled."""
_ZERO = np.zeros(1, "f4")


def _pack_colors(geometry: Geometry) -> Columns:
    colors = geometry.colors
    has_alpha = colors.shape[1] == 4
    if colors.dtype == np.uint8:  # the last byte of a texel is reserved
        return [colors, np.zeros((1, 4 if has_alpha else 1), "u1")]
    return [colors] if has_alpha else [colors, np.ones(1, "f4")]


def _pack_attributes(geometry: Geometry, sharpness: NDArray[Any] = _ZERO) -> Columns:
    return [sharpness, _ZERO if geometry.scalars is None else geometry.scalars]


def _broadcast_to_vertices(geometry: Geometry, values: NDArray[Any]) -> NDArray[Any]:
    """Broadcast a single row to one row per vertex."""
    return np.broadcast_to(values, (len(geometry.positions), values.shape[1]))


def _pack_mesh_shapes(mesh: Mesh) -> Columns:
    normals = _broadcast_to_vertices(
        mesh, np.zeros((1, 3), "f4") if mesh.normals is None else mesh.normals
    )
    return [normals, _ZERO if mesh.uvs is None else mesh.uvs[:, 1]]


def _pack_segment_indices(lines: Lines) -> Columns:
    """Return each segment's vertices and, per end, the far vertex of its only adjacent segment."""
    blocks = [slice(start, start + _TASK_ROWS) for start in range(0, lines.count, _TASK_ROWS)]
    # The high word of a vertex's counter counts its segments; the low word sums their far vertices.
    counters, count_unit = np.zeros(len(lines.positions), "u8"), np.uint64(1 << 32)
    for rows, end in product(blocks, (0, 1)):
        np.add.at(counters, lines.segments[rows, end], lines.segments[rows, 1 - end] + count_unit)
    neighbours = np.empty_like(lines.segments)
    for rows, end in product(blocks, (0, 1)):
        others = counters.take(lines.segments[rows, end]) - lines.segments[rows, 1 - end]
        # The high word is nonzero unless exactly two segments meet.
        neighbours[rows, end] = np.minimum(others - 2 * count_unit, _FREE_END)
    if lines.cut is not None:
        neighbours[lines.cut[lines.segments]] = _CUT_END
    return [lines.segments, neighbours]


def _pack_face_indices(mesh: Mesh) -> Columns:
    return [mesh.faces, _ZERO.view("u4")]


POINT_STREAMS: StreamPackers = {
    "positions": lambda points: [points.positions, points.radii],
    "colors": _pack_colors,
    "attributes": lambda points: _pack_attributes(points, points.sharpness),
}
SPLAT_STREAMS: StreamPackers = {
    "positions": lambda splats: [splats.positions, splats.amplitudes],
    "colors": _pack_colors,
    "attributes": _pack_attributes,
    "shapes": lambda splats: [_broadcast_to_vertices(splats, splats.cholesky[:, :4])],
    "shape_tails": lambda splats: [_broadcast_to_vertices(splats, splats.cholesky[:, 4:])],
}
LINE_STREAMS: StreamPackers = {
    **POINT_STREAMS,
    "positions": lambda lines: [lines.positions, lines.widths],
    "indices": _pack_segment_indices,
}
MESH_STREAMS: StreamPackers = {
    "positions": lambda mesh: [mesh.positions, _ZERO if mesh.uvs is None else mesh.uvs[:, 0]],
    "colors": _pack_colors,
    "attributes": _pack_attributes,
    "shapes": _pack_mesh_shapes,
    "indices": _pack_face_indices,
}


def _copy_rows(copies: list[tuple[NDArray[Any], Columns]]) -> None:
    for texels, columns in copies:
        # A channel at a time: numpy copies long strided runs far faster than short rows.
        channels = [values for column in columns for values in np.atleast_2d(column.T)]
        for channel, values in enumerate(channels):
            texels[:, channel] = values
        if texels.dtype.kind != "f":
            encode_integers(texels)


def slice_columns(columns: Columns, rows: slice) -> Columns:
    """Slice each column by `rows`, except broadcast columns, which have a single row."""
    return [column[rows] if len(column) > 1 else column for column in columns]


def interleave_columns(parts: list[Columns]) -> tuple[NDArray[Any], list[tuple[int, int]]]:
    """Return one stream for several geometries, and each one's first texel and texel count."""
    lengths = [max(map(len, columns)) for columns in parts]
    dtype = parts[0][0].dtype
    channels = sum(column[0].size for column in parts[0])
    texels = get_staging_array(sum(lengths), channels, "f4" if dtype.kind == "f" else dtype.str)
    spans = list(zip(accumulate(lengths, initial=0), lengths, strict=False))
    tasks: dict[int, list[tuple[NDArray[Any], Columns]]] = defaultdict(list)
    for columns, (first, length) in zip(parts, spans, strict=True):
        for start in range(0, length, _TASK_ROWS):
            rows = slice(start, start + _TASK_ROWS)
            copy = texels[first : first + length][rows], slice_columns(columns, rows)
            tasks[(first + start) // _TASK_ROWS].append(copy)
    thread_pools.run_tasks(
        [partial(_copy_rows, task) for task in tasks.values()],
        thread_pools.ReadProgress(),
        use_threads=True,
    )
    return texels.view("f4"), spans
