"""Point clouds, curves and meshes, with an attribute for each array of the store."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import bpy
import numpy as np
from numpy.typing import NDArray

from ...core.geometry import Geometry, Lines, Mesh, Points, Splats
from ...core.style import Style
from ...render.inputs.frame import Matrix
from ...store.analysis.shading import get_colormap_scalars, take_rows
from ...store.model.bounds import transform_points
from ...store.model.colors import as_floats
from ...store.pieces import Piece
from ..common.primitives import get_for_primitive
from ..common.working_space import to_working_space
from ..physical.meshes import COLOR_ATTRIBUTE, build_mesh_geometry
from .splats import build_splat_attributes, has_native_splats

type GeometryPart = tuple[Piece, Geometry]
type AttributeArrays = dict[str, NDArray[Any]]

SCALAR_ATTRIBUTE = "scalar"
_ATTRIBUTE_TYPES = {
    "position": ("FLOAT_VECTOR", "vector"),
    "scale": ("FLOAT_VECTOR", "vector"),
    "rotation": ("QUATERNION", "value"),
    "radiance:base": ("FLOAT4", "vector"),
    "row": ("INT", "value"),
    COLOR_ATTRIBUTE: ("FLOAT_COLOR", "color"),
}
"""Blender's type of each attribute that is not one float, and the name of its values."""


class _AttributeContext(NamedTuple):
    style: Style
    matrix: Matrix
    unit_scale: float
    alpha: NDArray[Any]


class _PrimitiveConverter(NamedTuple):
    build_attributes: Callable[[Any, _AttributeContext], Mapping[str, NDArray[Any] | None]]
    """Returns the attributes that are specific to the primitive."""
    create_data_block: Callable[[str, Sequence[GeometryPart], AttributeArrays], Any]
    is_edge_mesh: bool = False
    """Whether the data-block has to go through `convert_to_curves`."""
    is_gaussian: bool = False
    """Whether its opacity is in its attributes, and Blender may draw it as native splats."""
    is_always_blended: bool = False
    """Whether opacity is alpha even in a mode that accumulates, where it is otherwise a gain."""


def create_data_block(
    name: str, parts: Sequence[GeometryPart], style: Style, unit_scale: float
) -> Any:
    """Return the data-block for parts of one type. `unit_scale` scales their radii and widths.

    For lines it is an edge mesh, to be passed to `convert_to_curves`.
    """
    converter = get_converter(parts[0][1])
    return converter.create_data_block(name, parts, build_attribute_table(parts, style, unit_scale))


def build_attribute_table(
    parts: Sequence[GeometryPart], style: Style, unit_scale: float
) -> AttributeArrays:
    """Return the attributes that all `parts` have, each transformed by its piece's matrix."""
    tables = [_build_attributes(part, style, piece.matrix, unit_scale) for piece, part in parts]
    common_keys = [key for key in tables[0] if all(key in table for table in tables)]
    return {key: np.concatenate([table[key] for table in tables]) for key in common_keys}


def join_indices(parts: Sequence[GeometryPart], index_field: str) -> NDArray[Any]:
    """Return the segments or faces of `parts`, as indices into their attribute table."""
    starts = np.cumsum([0, *(part.vertex_count for _, part in parts)])
    pairs = zip(parts, starts, strict=False)
    return np.concatenate([getattr(part, index_field) + start for (_, part), start in pairs])


def _build_attributes(
    geometry: Geometry, style: Style, matrix: Matrix, unit_scale: float
) -> AttributeArrays:
    rows = np.arange(len(geometry.positions))
    colors = np.ones((len(rows), 4), "f4")
    colors[:, : geometry.colors.shape[1]] = as_floats(geometry.colors)
    arrays: dict[str, NDArray[Any] | None] = {
        "position": transform_points(geometry.positions, matrix),
        COLOR_ATTRIBUTE: to_working_space(colors),
        SCALAR_ATTRIBUTE: get_colormap_scalars(geometry),
        "row": rows if geometry.rows is None else geometry.rows,
    }
    context = _AttributeContext(style, matrix, unit_scale, colors[:, 3])
    arrays.update(get_converter(geometry).build_attributes(geometry, context))
    return {key: take_rows(values, rows) for key, values in arrays.items() if values is not None}


def _write_attributes(data: Any, attributes: AttributeArrays) -> None:
    for name, values in attributes.items():
        kind, field = _ATTRIBUTE_TYPES.get(name, ("FLOAT", "value"))
        attribute = data.attributes.get(name) or data.attributes.new(name, kind, "POINT")
        attribute.data.foreach_set(field, values.astype("i4" if kind == "INT" else "f4").ravel())


def _create_point_cloud(
    name: str, parts: Sequence[GeometryPart], attributes: AttributeArrays
) -> Any:
    data = bpy.data.pointclouds.new(name)
    data.resize(len(attributes["position"]))
    if get_converter(parts[0][1]).is_gaussian and has_native_splats():
        data.type = "GAUSSIAN_SPLAT"
    _write_attributes(data, attributes)
    return data


def _create_triangle_mesh(
    name: str, parts: Sequence[GeometryPart], attributes: AttributeArrays
) -> Any:
    mesh = bpy.data.meshes.new(name)
    build_mesh_geometry(mesh, cast(list[tuple[Piece, Mesh]], parts), np.eye(4))
    if (uvs := attributes.pop("uv", None)) is not None:
        corners = np.empty(len(mesh.loops), "i4")
        mesh.loops.foreach_get("vertex_index", corners)
        mesh.uv_layers.new().uv.foreach_set("vector", uvs[corners].ravel())
    _write_attributes(mesh, attributes)
    return mesh


def _create_edge_mesh(name: str, parts: Sequence[GeometryPart], attributes: AttributeArrays) -> Any:
    edges = join_indices(parts, "segments")
    mesh = bpy.data.meshes.new(name)
    mesh.vertices.add(len(attributes["position"]))
    mesh.edges.add(len(edges))
    mesh.edges.foreach_set("vertices", edges.astype("i4").ravel())
    _write_attributes(mesh, attributes)
    mesh.validate()
    return mesh


def _build_point_attributes(points: Points, context: _AttributeContext) -> dict[str, Any]:
    return {"radius": points.radii * context.unit_scale, "sharpness": points.sharpness}


def _build_line_attributes(lines: Lines, context: _AttributeContext) -> dict[str, Any]:
    return {"radius": lines.widths * context.unit_scale, "sharpness": lines.sharpness}


def _build_splat_attributes(splats: Splats, context: _AttributeContext) -> dict[str, Any]:
    style, matrix, unit_scale, alpha = context
    return build_splat_attributes(splats, style, matrix[:3, :3], unit_scale, alpha)


def _build_mesh_attributes(mesh: Mesh, _context: _AttributeContext) -> dict[str, Any]:
    return {"uv": mesh.uvs}


_CONVERTERS: dict[type[Geometry], _PrimitiveConverter] = {
    Points: _PrimitiveConverter(_build_point_attributes, _create_point_cloud),
    Lines: _PrimitiveConverter(_build_line_attributes, _create_edge_mesh, is_edge_mesh=True),
    Splats: _PrimitiveConverter(_build_splat_attributes, _create_point_cloud, is_gaussian=True),
    Mesh: _PrimitiveConverter(
        _build_mesh_attributes, _create_triangle_mesh, is_always_blended=True
    ),
}


def get_converter(geometry: Geometry) -> _PrimitiveConverter:
    return get_for_primitive(_CONVERTERS, geometry)


def convert_to_curves(meshes: Sequence[Any]) -> list[Any]:
    """Replace edge meshes by curves, split at endpoints and branch points.

    All share one evaluation, because each evaluation and each removal scans the whole file.
    """
    if not meshes:
        return []
    tree = bpy.data.node_groups.new("Mesh to Curve", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    kinds = ("NodeGroupInput", "GeometryNodeMeshToCurve", "NodeGroupOutput")
    source, converter, result = map(tree.nodes.new, kinds)
    tree.links.new(source.outputs[0], converter.inputs[0])
    tree.links.new(converter.outputs[0], result.inputs[0])
    scene = bpy.data.scenes.new(tree.name)
    objects = [bpy.data.objects.new(mesh.name, mesh) for mesh in meshes]
    try:
        for obj in objects:
            obj.modifiers.new(tree.name, "NODES").node_group = tree
            scene.collection.objects.link(obj)
        view_layer = scene.view_layers[0]
        view_layer.update()
        results = []
        for obj, mesh in zip(objects, meshes, strict=True):
            evaluated = obj.evaluated_get(view_layer.depsgraph).evaluated_geometry()
            curves = evaluated.curves.copy() if evaluated.curves else bpy.data.hair_curves.new("")
            curves.name = mesh.name
            results.append(curves)
    finally:
        # Separate calls are several times faster than one for data-blocks that use each other.
        bpy.data.scenes.remove(scene)
        bpy.data.batch_remove(objects)
        bpy.data.batch_remove((tree, *meshes))
    for curves in results:
        curves.materials.clear()
    return results
