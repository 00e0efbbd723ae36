"""Lists the contents of a store that are not drawn, for the import report."""

from collections.abc import Iterator, Sequence

from ...core.attributes import format_value
from ..arrays.metadata_index import MetadataIndex
from ..model.nodes import SceneNode
from ..model.overlays import Overlay
from .slicing.mesh import SUPPORTED_TEXTURE_ENCODINGS


def list_unsupported_features(
    metadata_index: MetadataIndex, root: SceneNode, overlays: Sequence[Overlay]
) -> Iterator[str]:
    for node in root.walk():
        values = node.attributes.values
        if node.kind == "sound":
            yield f"sound {format_value(node.path)}"
        encoding = values.get("texture_encoding") or "raw"
        has_texture = node.kind == "mesh" and values.get("has_texture")
        if has_texture and encoding not in SUPPORTED_TEXTURE_ENCODINGS:
            yield f"{format_value(str(encoding).upper())} texture of {format_value(node.path)}"
    for overlay in overlays:
        if overlay.error_message:
            yield f"damaged overlay: {overlay.error_message}"
        elif overlay.kind not in ("text", "image") and not overlay.hover:  # Inspect shows labels
            yield f"{format_value(overlay.kind)} overlay {format_value(overlay.name)}"
    if metadata_index.find_document("environment") and "environment" not in {
        n.key for n in root.children
    }:
        yield "baked environment map (Blender's world lights physical meshes)"
