"""The parameters of a mesh with `material="physical"`, which Blender itself shades."""

import math
import re
from dataclasses import dataclass, fields
from typing import Any

from ...core.attributes import Attributes
from ...core.viewer_config import hex_to_linear
from .nodes import SceneNode

type Color = tuple[float, float, float]


@dataclass(frozen=True, kw_only=True)
class PhysicalMaterial:
    """The metallic-roughness model of glTF. Colours are linear.

    The base colour is the vertex colour times the style's intensity, and a positive offset is grey
    emission. Gamma, colormaps, textures and blending modes do not apply.
    """

    roughness: float = 1.0
    metalness: float = 0.0
    clearcoat: float = 0.0
    clearcoat_roughness: float = 0.0
    iridescence: float = 0.0
    sheen: float = 0.0
    sheen_color: Color = (1.0, 1.0, 1.0)
    transmission: float = 0.0
    ior: float = 1.5
    thickness: float = 0.0
    dispersion: float = 0.0
    attenuation_distance: float = math.inf
    attenuation_color: Color = (1.0, 1.0, 1.0)
    refract_data: bool = False
    alpha_cutoff: float | None = None


def read_physical_material(node: SceneNode) -> PhysicalMaterial | None:
    """Return the material of a mesh, or of a group of its levels or parts, if it is physical."""
    leaves = [leaf for leaf in node.walk() if leaf.is_leaf] if node.has_data else []
    if not leaves or leaves[-1].kind != "mesh":
        return None
    attributes = leaves[-1].attributes
    if attributes.get_string("material", "luxar") != "physical":
        return None
    parameters: dict[str, Any] = {}
    for name in (field.name for field in fields(PhysicalMaterial) if field.name in attributes):
        if name.endswith("_color"):
            parameters[name] = _read_linear_color(attributes, name)
        elif name == "refract_data":
            parameters[name] = attributes.get_bool(name)
        elif attributes.values[name] != math.inf:
            parameters[name] = attributes.require_float(name)
    return PhysicalMaterial(**parameters)


def _read_linear_color(attributes: Attributes, key: str) -> tuple[float, ...]:
    if not re.fullmatch(r"#[0-9a-fA-F]{6}", text := attributes.get_string(key, "")):
        raise attributes.make_error(key, "a colour such as #ff8800")
    return hex_to_linear(text)
