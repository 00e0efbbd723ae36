"""Copies the files that the open .blend file refers to, and redirects its paths to the copies."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import bpy

from ...core.filesystem import extend_path
from ...errors import LuxarError
from ...store.copying.files import copy_directory, copy_file
from ..objects import path_references, store_paths
from ..objects.file_paths import EXPANSION_FLAGS, visit_file_paths
from .file_map import FileMap

_MAX_LISTED_FILES = 5
_SEQUENCE_TYPES = bpy.types.Image, bpy.types.MovieClip, bpy.types.Volume, bpy.types.CacheFile
"""Their one path may stand for many files. A scene or a node tree has a path for each file."""


def list_libraries() -> list[Path]:
    """Return the linked libraries, including indirect ones. Raise LuxarError if one is missing."""
    libraries = (lib for lib in bpy.data.libraries if not (lib.packed_file or lib.is_archive))
    paths = [_resolve_path(library, library.filepath) for library in libraries]
    _check_missing([path for path in paths if not extend_path(path).is_file()])
    return paths


def copy_referenced_files(file_map: FileMap) -> None:
    """Copy all files except libraries and stores. Raise LuxarError if one is missing."""
    references, files = _list_references(set()), _list_references(EXPANSION_FLAGS)
    found_owners = {owner for owner, path, _ in files if extend_path(path).exists()}
    # A sequence may have gaps, and a simulation is computed again if it has no cache.
    _check_missing(
        [
            path
            for owner, path, is_cache in references
            if not (is_cache or isinstance(owner, bpy.types.Object) or extend_path(path).exists())
            and not (owner in found_owners and isinstance(owner, _SEQUENCE_TYPES))
        ]
    )
    for _, path, _ in files + references:
        if extend_path(path).is_dir():
            copy_directory(path, file_map.assign_path(path))
        elif extend_path(path).is_file():
            copy_file(path, file_map.assign_path(path))
    for owner, path, _ in references:  # a pattern such as `<UDIM>` is no file itself
        if owner in found_owners:
            file_map.assign_path(path)


def redirect_references(file_map: FileMap, store_copies: Mapping[str, Path], blend: Path) -> None:
    """Point the local data at the copies, by paths relative to the future file `blend`."""

    def make_relative(copy: Path) -> str:
        return f"//{copy.relative_to(blend.parent, walk_up=True).as_posix()}"

    def redirect_path(owner: Any, name: str, _is_cache: bool) -> str | None:
        if owner.library or not (copy := file_map.copies.get(_resolve_path(owner, name))):
            return None
        return make_relative(copy) + "/" * name.endswith(("/", "\\"))

    for obj in store_paths.filter_luxar_objects(bpy.data.objects):
        if obj.is_editable and (copy := store_copies.get(store_paths.get_store_location(obj))):
            obj.luxar.filepath = str(copy)  # saving derives the relative path
    for root in path_references.list_editable_roots():
        if (copy := Path(store_paths.get_store_location(root))) in store_copies.values():
            path_references.update_reference(root, make_relative(copy))
    visit_file_paths(redirect_path, set())


def check_self_contained(directory: Path) -> None:
    """Raise LuxarError if the open file still reads a file outside `directory`."""
    objects = store_paths.filter_luxar_objects(bpy.data.objects)
    paths = [Path(store_paths.get_store_location(obj)) for obj in objects] + list_libraries()
    paths += [path for _, path, _ in _list_references(set()) if extend_path(path).exists()]
    if outside_path := next((path for path in paths if not path.is_relative_to(directory)), None):
        raise LuxarError(f"the collected file still refers to {outside_path}")


def _list_references(flags: set[str]) -> list[tuple[Any, Path, bool]]:
    """Return each path with its data-block, and whether it is a cache that Blender can rebuild."""
    references = []

    def add_reference(owner: Any, name: str, is_cache: bool) -> None:
        # The contents of a text are saved in the .blend file.
        if not isinstance(owner, bpy.types.Library | bpy.types.Text):
            references.append((owner, _resolve_path(owner, name), is_cache))

    visit_file_paths(add_reference, flags)
    return references


def _resolve_path(owner: Any, name: str) -> Path:
    return Path(store_paths.make_absolute(bpy.path.abspath(name, library=owner.library), ""))


def _check_missing(paths: list[Path]) -> None:
    if paths:
        names = ", ".join(map(str, paths[:_MAX_LISTED_FILES]))
        raise LuxarError(
            f"missing files ({len(paths)}): {names}. Use File > External Data > Find Missing "
            "Files, or delete the data that refers to them"
        )
