"""PLY files: the output of 3DGS training, its compressed variant, or a point cloud."""

from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ...core.geometry import CaptureModel, Splats
from ...core.quantisation import Dequantiser
from ...errors import StoreError
from . import packing
from .binary import transpose_to_planes, unpack_bit_fields
from .packing import CaptureLayout, SplatRows
from .ply_elements import PlyElement, PlyFile, open_ply
from .point_cloud import read_point_cloud
from .rotations import complete_quaternions
from .source import CapturePart, CaptureSource

_ANTIALIASED_COMMENTS = {"splatrendermode: mip", "postshot.anti_aliasing=1"}
_DEGREES = {3 * packing.count_coefficients(degree): degree for degree in range(5)}
_ROWS_PER_CHUNK = 256
_COMPRESSED_HARMONICS = Dequantiser(-4 + 1 / 64, 255 / 32, 255.0)
_PACKED_PROPERTIES = ("packed_position", "packed_scale", "packed_rotation", "packed_color")


def open_file(path: Path) -> CaptureSource:
    return CaptureSource(path, _read_parts)


def _read_parts(path: Path, warnings: list[str]) -> list[CapturePart]:
    ply = open_ply(path)
    vertices = ply.get_element("vertex")
    packing.check_row_count(vertices.row_count, f"the row count of {vertices.label}")
    is_antialiased = any(comment.lower() in _ANTIALIASED_COMMENTS for comment in ply.comments)
    model: CaptureModel = "antialiased" if is_antialiased else "classic"
    if "packed_position" in vertices.types:
        return [CapturePart(_read_compressed(ply, model, warnings))]
    if vertices.types.keys() & {"f_dc_0", "rot_0", "scale_0"}:
        return [CapturePart(_read_uncompressed(vertices, model, warnings))]
    return [read_point_cloud(vertices)]


def _list_harmonics(element: PlyElement) -> tuple[int, list[str]]:
    """Return the degree, and the properties in the order of `SplatRows.harmonics`."""
    count = sum(name.startswith("f_rest_") for name in element.types)
    if count not in _DEGREES:
        expected = ", ".join(map(str, _DEGREES))
        raise StoreError(f"{element.label} has {count} f_rest properties; expected {expected}")
    # The file has all coefficients of red first.
    names = [f"f_rest_{index}" for index in np.arange(count).reshape(3, -1).T.flat]
    element.require_properties(names)
    return _DEGREES[count], names


def _read_uncompressed(vertices: PlyElement, model: CaptureModel, warnings: list[str]) -> Splats:
    degree, harmonics = _list_harmonics(vertices)
    is_flat = "scale_2" not in vertices.types
    has_logits = "opacity_linear" not in vertices.types
    groups = [
        ["x", "y", "z"],
        ["scale_0", "scale_1", "scale_1" if is_flat else "scale_2"],
        ["rot_0", "rot_1", "rot_2", "rot_3"],
        ["opacity" if has_logits else "opacity_linear"],
        ["f_dc_0", "f_dc_1", "f_dc_2"],
        harmonics,
    ]
    vertices.require_properties(name for group in groups for name in group)
    group_indices = [[[*vertices.types].index(name) for name in group] for group in groups]
    if is_flat:
        warnings.append("The file has no property 'scale_2', so its splats are drawn flat")

    def decode_rows(rows: slice) -> SplatRows:
        planes = transpose_to_planes(structured_to_unstructured(vertices.read_rows(rows)))
        positions, logs, rotations, opacities, base, rest = (planes[i] for i in group_indices)
        scales = np.exp(logs)
        scales[2] *= not is_flat
        opacities = packing.apply_sigmoid(opacities[0]) if has_logits else opacities[0]
        colors = packing.decode_base_colors(base)
        return SplatRows(positions, scales, rotations, opacities, colors, rest)

    layout = CaptureLayout(vertices.row_count, degree, model)
    return packing.pack_capture(layout, decode_rows, warnings)


def _require_type(element: PlyElement, names: list[str], dtype: str) -> None:
    element.require_properties(names)
    for name in names:
        if element.types[name].name != dtype:
            raise StoreError(f"property {name!r} is {element.types[name].name}; expected {dtype}")


def _require_rows(element: PlyElement, row_count: int) -> None:
    if element.row_count != row_count:
        raise StoreError(f"{element.label} has {element.row_count:,} rows; expected {row_count:,}")


def _read_chunk_limits(chunks: PlyElement, prefix: str) -> packing.Planes:
    """Return (9, chunks): a limit of the position, the log scale and the colour."""
    names = [f"{prefix}_{name}" for name in ("x", "y", "z", "scale_x", "scale_y", "scale_z")]
    has_colors = "min_r" in chunks.types
    names += [f"{prefix}_{channel}" for channel in "rgb" if has_colors]
    chunks.require_properties(names)
    records = chunks.read_rows(slice(0, chunks.row_count))
    planes = np.full((9, chunks.row_count), prefix == "max", np.float32)
    planes[: len(names)] = [records[name] for name in names]
    return planes


def _read_compressed(ply: PlyFile, model: CaptureModel, warnings: list[str]) -> Splats:
    vertices, chunks = ply.get_element("vertex"), ply.get_element("chunk")
    _require_type(vertices, [*_PACKED_PROPERTIES], "uint32")
    _require_rows(chunks, -(-vertices.row_count // _ROWS_PER_CHUNK))
    lows = _read_chunk_limits(chunks, "min")
    spans = _read_chunk_limits(chunks, "max") - lows
    coefficients = ply.elements.get("sh")
    degree, harmonics = _list_harmonics(coefficients) if coefficients else (0, [])
    if coefficients and degree:
        _require_type(coefficients, harmonics, "uint8")
        _require_rows(coefficients, vertices.row_count)

    def decode_rows(rows: slice) -> SplatRows:
        records = vertices.read_rows(rows)
        position, scale, rotation, color = (records[name] for name in _PACKED_PROPERTIES)
        rgba = unpack_bit_fields(color, (8, 8, 8, 8))
        vectors = [unpack_bit_fields(words, (11, 10, 11)) for words in (position, scale)]
        chunk_indices = np.arange(rows.start, rows.stop) // _ROWS_PER_CHUNK
        values = np.concatenate([*vectors, rgba[:3]]) * spans.take(chunk_indices, axis=1)
        values += lows.take(chunk_indices, axis=1)
        components = (unpack_bit_fields(rotation, (10, 10, 10)) - 0.5) * 2**0.5
        rotations = complete_quaternions(components, rotation >> 30)
        codes = coefficients.read_rows(rows) if coefficients and degree else records
        rest = np.array([codes[name] for name in harmonics], np.uint8)
        return SplatRows(values[:3], np.exp(values[3:6]), rotations, rgba[3], values[6:], rest)

    layout = CaptureLayout(vertices.row_count, degree, model, _COMPRESSED_HARMONICS)
    return packing.pack_capture(layout, decode_rows, warnings)
