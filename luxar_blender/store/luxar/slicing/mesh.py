"""Slices meshes: a triangle is kept, unclipped, if all its vertices lie in every slab."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal, cast

import numpy as np

from ....core import limits
from ....core.attributes import Attributes, format_value
from ....core.geometry import Surface, Texture
from ....core.thread_pools import ReadProgress
from ....errors import StoreError
from ...arrays.reading import ReadPlan, read_array
from ...model.slabs import Slab
from ..images import decode_image
from .selection import is_within_slabs, read_slab_offsets, select_primitives
from .slice_builder import SliceBuilder, all_vertices_pass, create_builder, plan_common_fields
from .sub_lod import SubLod

SUPPORTED_TEXTURE_ENCODINGS = ("raw", "png", "jpeg", "webp")
_SHADING_ATTRIBUTES = "ambient", "shade_exponent", "specular", "shininess", "alpha_cutoff"


def read_mesh(
    sub_lod: SubLod, displayed: Sequence[int], slabs: Sequence[Slab], progress: ReadProgress
) -> SliceBuilder:
    faces, rows = select_primitives(sub_lod, slabs, progress)
    plan = ReadPlan(progress)
    tables = plan_common_fields(plan, sub_lod, rows, displayed)
    has_normals = sub_lod.has_array("normals", "has_normals")
    if has_normals and _get_normal_columns(sub_lod.attributes) == list(displayed):
        tables["normals"] = plan.add_read(sub_lod.open_attribute("normals", 3), rows)
    plan.execute()
    is_mirrored = sum(a > b for a, b in combinations(displayed, 2)) % 2
    if is_mirrored and _is_oriented(sub_lod.attributes, displayed):
        faces = np.ascontiguousarray(faces[:, ::-1])
    builder = create_builder(tables, rows, faces)
    if slabs and len(rows):
        inside = is_within_slabs(read_slab_offsets(sub_lod, rows, slabs, progress), slabs)
        builder.filter_primitives(all_vertices_pass(inside, faces))
    builder.drop_invalid_elements()
    return builder


def _get_normal_columns(attributes: Attributes) -> list[float]:
    return attributes.require_floats("normal_dims").tolist() if "normal_dims" in attributes else []


def _is_oriented(attributes: Attributes, displayed: Sequence[int]) -> bool:
    """Winding is defined only in the three dimensions of the normals."""
    return sorted(_get_normal_columns(attributes)) == sorted(displayed)


def read_surface(attributes: Attributes, displayed: Sequence[int]) -> Surface:
    """Return a mesh's shading, culling and alpha test parameters."""
    shading = attributes.get_string("shading", "smooth")
    if shading not in ("smooth", "flat", "none"):
        raise attributes.make_error("shading", "smooth, flat or none")
    is_oriented = _is_oriented(attributes, displayed)
    return Surface(
        shading=cast(Literal["smooth", "flat", "none"], shading),
        cull_back_faces=is_oriented and not attributes.get_bool("double_sided", True),
        **{key: attributes.require_float(key) for key in _SHADING_ATTRIBUTES if key in attributes},
    )


def read_texture(sub_lod: SubLod) -> Texture | None:
    """Return a mesh's texture, if it has one in a supported encoding."""
    attributes = sub_lod.attributes
    encoding = attributes.get_string("texture_encoding", "raw")
    has_texture = sub_lod.has_array("texture", "has_texture")
    if not has_texture or encoding not in SUPPORTED_TEXTURE_ENCODINGS:
        return None
    array = sub_lod.open_array("texture")
    srgb = attributes.get_string("texture_color_space", "srgb") != "linear"
    if encoding != "raw":
        pixels = decode_image(read_array(array).tobytes(), array.error_context)
    elif len(array.shape) != 3 or array.shape[2] not in (1, 3, 4) or 0 in array.shape:
        raise StoreError(
            f"{array.error_context}: {format_value(array.shape)} is not the shape of an image"
        )
    else:
        limits.check_limit(
            len(array), limits.MAX_IMAGE_SIDE, "pixels on a side", array.error_context
        )
        stored = read_array(array)
        pixels = np.ones((*array.shape[:2], 4), np.float32)
        full_scale = np.iinfo(stored.dtype).max if stored.dtype in (np.uint8, np.uint16) else 1
        pixels[..., : max(array.shape[2], 3)] = stored / np.float32(full_scale)
        np.nan_to_num(pixels, copy=False, posinf=0, neginf=0)
        # WebGL has no sRGB format for one channel of bytes, so the viewer takes those as linear.
        srgb &= stored.dtype != np.uint8 or array.shape[2] > 1
    wrap = attributes.get_string("texture_wrap", None)
    return Texture(
        pixels=pixels,
        srgb=srgb,
        nearest=attributes.get_string("texture_filter", "linear") == "nearest",
        repeat=(wrap != "clamp", wrap == "repeat"),
    )
