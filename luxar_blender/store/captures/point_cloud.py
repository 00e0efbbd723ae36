"""The vertices of a PLY file without splats, as points."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core import limits
from ...core.geometry import Floats, Points, make_uniform_attribute
from ...core.srgb import srgb_to_linear
from ...errors import StoreError
from . import framing
from .ply_elements import PlyElement
from .source import CapturePart

_COLOR_PROPERTIES = (
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
)
_SCALAR_PROPERTIES = ("intensity", "scalar_intensity", "z")
_MAX_ORIGIN_DIAGONALS = 100
"""Further from the origin, as in a georeferenced scan, float32 coordinates would be too coarse."""
_MAX_RELATIVE_RADIUS = 0.005
_MIN_COLOR = 1.5e-4
"""Black in 8 bits. The renderer drops darker points, which would leave holes."""


def read_point_cloud(vertices: PlyElement) -> CapturePart:
    """Return points that are large enough to cover a scanned surface."""
    vertices.require_properties("xyz")
    records = vertices.read_rows(slice(0, vertices.row_count))
    columns = {name.lower(): records[name] for name in vertices.types}
    positions = np.column_stack([records[axis] for axis in "xyz"])
    attributes: dict[str, Any] = {}
    if color_names := next((n for n in _COLOR_PROPERTIES if columns.keys() >= {*n}), None):
        colors = _decode_colors(np.column_stack([columns[name] for name in color_names]))
        attributes["colors"] = np.maximum(colors, _MIN_COLOR, out=colors)
    else:
        scalar_name = next(name for name in _SCALAR_PROPERTIES if name in columns)
        attributes["scalars"] = columns[scalar_name].astype(np.float32)
    is_valid = np.ones(len(records), bool)
    for values in (positions, *attributes.values()):
        for column in np.atleast_2d(values.T):
            is_valid &= np.abs(column) < limits.MAX_CAPTURE_VALUE
    if not is_valid.any():
        raise StoreError("every point has a non-finite value")
    if dropped_count := int(np.count_nonzero(~is_valid)):
        positions = positions[is_valid]
        attributes = {name: values[is_valid] for name, values in attributes.items()}
        attributes["rows"] = np.flatnonzero(is_valid).astype(np.uint32)
    points = Points(positions=positions, dropped_count=dropped_count, **attributes)

    box, transform = framing.compute_subject_box(framing.sample_positions(points)), np.eye(4)
    diagonal = float(np.linalg.norm(box[1] - box[0])) or 1.0
    if np.abs(box).max() > _MAX_ORIGIN_DIAGONALS * diagonal:
        transform[:3, 3] = box.mean(axis=0)
        positions = positions - transform[:3, 3]
    radius = diagonal * min(0.8 * points.count**-0.5, _MAX_RELATIVE_RADIUS)
    radii = make_uniform_attribute(radius)
    return CapturePart(replace(points, positions=positions.astype("f4"), radii=radii), transform)


def _decode_colors(stored: NDArray[Any]) -> Floats:
    """Convert sRGB to linear. Some writers put 0..255 in properties of a wider type."""
    if stored.dtype == np.uint8:
        return srgb_to_linear(np.arange(256, dtype=np.float32) / 255)[stored]
    peak = stored.max(initial=0, where=np.isfinite(stored))
    is_unit_range = stored.dtype.kind == "f" and peak < 2
    full_scale = 1 if is_unit_range else 255 if peak <= 255 else 65535
    return srgb_to_linear(stored.astype(np.float32) / full_scale)
