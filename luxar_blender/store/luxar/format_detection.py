"""Detects whether a location holds a Luxar store, and checks its format version."""

import re
from itertools import islice

from ...core.attributes import Attributes, format_value
from ...errors import StoreError
from ..arrays.metadata_index import MetadataIndex
from ..storage.base import Storage
from ..storage.locations import ROOT_FILES
from .primitives import PRIMITIVE_FORMATS

_VERSIONS = {"luxar_zarr": (0, range(1, 3)), "gsplats_zarr": (3, range(5))}
"""The major version and the known minor ones of each format."""
_NODE_TYPES = ("group", *PRIMITIVE_FORMATS)


def detect_format(metadata_index: MetadataIndex) -> tuple[bool, list[str]]:
    """Return whether the store is a standalone splat fit, and any warning about its version."""
    name = metadata_index.storage.name
    if "" not in metadata_index.documents:
        raise StoreError(f"{name}: {_describe_non_zarr(metadata_index.storage)}")
    root = metadata_index.get_attributes("", name)
    format_type = root.get_string("format_type", None)
    if format_type not in _VERSIONS and (format_type or root.get_string("type", None) != "scene"):
        raise StoreError(f"{name}: {_describe_non_luxar(root)}")
    # A compiler that is killed sets no flag, but hashing and consolidating are its last steps.
    is_finished = "content_hash" in root or metadata_index.is_consolidated
    is_compiled = format_type == "luxar_zarr" and "luxar_software_version" in root
    was_killed = is_compiled and not is_finished
    if was_killed or root.get_bool("incomplete"):
        raise StoreError(
            f"{name}: the store is incomplete, as its writing was aborted; compile it again"
        )
    version = root.values.get("format_version") or root.values.get("luxar_version")
    if version is None and format_type is None:
        return False, []
    major, minors = _VERSIONS[format_type or "luxar_zarr"]
    match = re.fullmatch(r"(\d{1,9})\.(\d{1,9})(\.\d+)?", str(version))
    supported = f"{major}.{minors[0]} to {major}.{minors[-1]}"
    if not match or int(match[1]) != major or int(match[2]) < minors[0]:
        raise StoreError(
            f"{name}: unknown format version {format_value(version)}; {supported} can be read"
        )
    warning = f"Format version {version} is newer than {supported}: some of it may not be shown"
    return format_type == "gsplats_zarr", [] if int(match[2]) in minors else [warning]


def _describe_non_zarr(storage: Storage) -> str:
    for directory in islice(storage.list_directories(""), 200):
        try:
            if any(storage.read(f"{directory}/{file}", 1, slice(0, 1)) for file in ROOT_FILES):
                example = format_value(directory)
                return f"this directory holds stores; open one of them, such as {example}"
        except StoreError:
            continue
    return "not a Luxar store: it has no zarr metadata; choose a .luxar.zarr directory or its zip"


def _describe_non_luxar(root: Attributes) -> str:
    if root.values.get("type") in _NODE_TYPES and "format_type" not in root:
        return "this is one node of a Luxar store; open the store's top directory instead"
    return "this is a plain zarr group, not a Luxar scene or an image; open one of its arrays"
