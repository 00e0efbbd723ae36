"""Reads the text and image overlays of a store."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core import limits
from ...core.attributes import Attributes, format_value
from ...errors import StoreError
from ..arrays.metadata_index import MetadataIndex, join_key
from ..model.overlays import Overlay, read_condition
from .images import decode_image

_GROUP = "overlays"


def read_overlays(metadata_index: MetadataIndex) -> tuple[Overlay, ...]:
    """Return a store's overlays in ascending `z_index`."""
    names = metadata_index.list_groups(_GROUP) if metadata_index.find_document(_GROUP) else []
    limits.check_limit(len(names), limits.MAX_NODE_COUNT, "overlays", metadata_index.storage.name)
    overlays = []
    for name in names:
        try:
            error_context = _get_error_context(metadata_index, name)
            attributes = metadata_index.get_attributes(join_key(_GROUP, name), error_context)
            overlays.append(_parse_overlay(name, attributes))
        except StoreError as error:
            overlays.append(Overlay(name=name, kind="", error_message=str(error)))
    return tuple(sorted(overlays, key=lambda overlay: overlay.z_index))


def read_overlay_image(metadata_index: MetadataIndex, overlay: Overlay) -> NDArray[np.float32]:
    """Return an image overlay as (H, W, 4) sRGB with straight alpha, from 0 to 1, top row first."""
    error_context = _get_error_context(metadata_index, overlay.name)
    try:
        key = f"{_GROUP}/{overlay.name}/{overlay.image_file}"
        content = metadata_index.storage.read(key, limits.MAX_TABLE_BYTES)
    except StoreError as error:
        raise StoreError(f"{error_context}: {error}") from error
    if content is None:
        raise StoreError(f"{error_context}: its file {format_value(overlay.image_file)} is missing")
    return decode_image(content, error_context)


def _get_error_context(metadata_index: MetadataIndex, name: str) -> str:
    return f"{metadata_index.storage.name}: overlay {format_value(name)}"


def _parse_overlay(name: str, attributes: Attributes) -> Overlay:
    sides = dict(zip(("width", "height"), attributes.get_list("size"), strict=False))
    size = Attributes(sides, attributes.error_context)
    text_keys = "anchor blend_mode text font color background stroke_color text_align image_file"
    number_keys = "opacity z_index font_size padding stroke_width line_height"
    values: dict[str, Any] = {
        key: attributes.get_string(key, "") for key in text_keys.split() if key in attributes
    }
    values |= {
        key: attributes.get_float(key, 0.0) for key in number_keys.split() if key in attributes
    }
    return Overlay(
        name=name,
        kind=attributes.get_string("type", "").removeprefix("overlay_"),
        position=attributes.get_interval("position") or (0.0, 0.0),
        hover=attributes.get_bool("hover"),
        condition=read_condition(attributes.get_child("visible_range")),
        width=size.get_float("width", attributes.get_float("width", None)),
        height=size.get_float("height", None),
        **values,
    )
