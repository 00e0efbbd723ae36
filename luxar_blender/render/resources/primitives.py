"""One description per primitive type: its streams, record length, bounds and shader define."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.geometry import Geometry, Lines, Mesh, Points, Splats, Surface
from ...errors import RenderError
from ..device.layouts import get_record_length
from . import packing


@dataclass(frozen=True, eq=False)
class Primitive:
    """How one type of geometry is drawn. Each function takes a geometry of that type."""

    define: str
    """The define that selects its code in shaders/scene/primitives/primitive.glsl."""
    record_length: int
    """In texels."""
    streams: packing.StreamPackers
    get_margin: Callable[[Any], float] = lambda _: 0.0
    """The distance by which elements extend beyond the bounding box of the positions."""
    get_shading: Callable[[Any], Any] = lambda _: None
    """The geometry's own shading parameters. Their `repr` is part of the style cache key."""
    pack_shape: Callable[[Any, float], tuple[float, ...]] = lambda *_: (0.0, 0.0, 0.0, 0.0)
    """Returns `Node.shape` for the shading parameters and the colour gain."""
    has_sharpness: Callable[[Any], bool] = lambda _: False
    has_joints: Callable[[Any], bool] = lambda _: False
    can_write_depth: bool = False
    """Whether normal blending writes depth when the node is nearly opaque."""


def _has_sharpness(geometry: Points | Lines) -> bool:
    return geometry.get_range("sharpness") != (0.5, 0.5)


def _has_joints(lines: Lines) -> bool:
    ends = lines.segments.ravel()
    return len(ends) > len(lines.positions) or bool(np.bincount(ends).max() > 1)


def _pack_splat_shape(truncation: float, gain: float) -> tuple[float, ...]:
    edge_value = math.exp(-truncation * truncation / 2)
    integral = math.sqrt(math.tau) * math.erf(truncation / math.sqrt(2))
    return truncation, edge_value, integral - 2 * truncation * edge_value, max(gain, 1)


def _pack_mesh_shape(surface: Surface, _gain: float) -> tuple[float, ...]:
    if surface.shading == "none":
        return 1.0, 1.0, 0.0, 1.0  # all ambient, so it can share a shader with lit meshes
    return surface.ambient, surface.shade_exponent, surface.specular, surface.shininess


POINTS = Primitive(
    "POINTS",
    record_length=get_record_length("point"),
    streams=packing.POINT_STREAMS,
    get_margin=lambda points: points.get_range("radii")[1],
    has_sharpness=_has_sharpness,
)
SPLATS = Primitive(
    "SPLATS",
    record_length=get_record_length("splat"),
    streams=packing.SPLAT_STREAMS,
    get_margin=lambda splats: splats.truncation * splats.get_range("cholesky")[1],
    get_shading=lambda splats: splats.truncation,
    pack_shape=_pack_splat_shape,
)
RIBBONS = Primitive(
    "RIBBONS",
    record_length=get_record_length("segment"),
    streams=packing.LINE_STREAMS,
    get_margin=lambda lines: np.max(lines.widths),
    has_sharpness=_has_sharpness,
    can_write_depth=True,
)
CAPSULES = replace(RIBBONS, define="CAPSULES", has_joints=_has_joints)
MESH = Primitive(
    "MESH",
    record_length=get_record_length("triangle"),
    streams=packing.MESH_STREAMS,
    get_shading=lambda mesh: mesh.surface,
    pack_shape=_pack_mesh_shape,
    can_write_depth=True,
)
PRIMITIVES = (POINTS, SPLATS, CAPSULES, RIBBONS, MESH)

_SELECTORS: dict[type[Geometry], Callable[[Any], Primitive]] = {
    Points: lambda _: POINTS,
    Splats: lambda _: SPLATS,
    Lines: lambda lines: RIBBONS if lines.ribbons else CAPSULES,
    Mesh: lambda _: MESH,
}


def get_primitive(geometry: Geometry) -> Primitive:
    """Return the primitive that draws `geometry`. Raises RenderError for an unknown type."""
    if (select_primitive := _SELECTORS.get(type(geometry))) is None:
        raise RenderError(f"no primitive is defined for geometry type {type(geometry).__name__}")
    return select_primitive(geometry)
