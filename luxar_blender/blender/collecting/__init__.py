"""Copies a .blend file and all files that it uses into one directory, with relative paths."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bpy

from ...core.filesystem import extend_path, remove_file
from ...errors import LuxarError
from ...store.copying import copy_store
from ...store.copying.files import copy_directory
from ...store.model.dimensions import Slice
from ...store.model.tails import iter_earlier_slices
from ...store.storage.credentials import restore_credentials
from ..data.loading import store_registry
from ..dimensions.discovery import find_store_locations
from ..dimensions.slices import get_store_slice
from ..files.blend import open_blend_file, save_blend_copy
from ..objects import store_paths
from .file_map import FileMap
from .references import (
    check_self_contained,
    copy_referenced_files,
    list_libraries,
    redirect_references,
)


def collect_project(
    blend: Path,
    directory: Path,
    *,
    frame_range_only: bool = False,
    origin: Path | None = None,
    report: Callable[[str], None] = lambda _message: None,
) -> Path:
    """Collect `blend` into `directory`, and return the path of its copy. The copy is opened.

    If `blend` is a temporary copy, `origin` is the file beside which its simulation caches are.
    A failure leaves nothing in `directory`.
    """
    target, file_map = directory / blend.name, FileMap(directory / f"{blend.stem}_files")
    created_paths = (target, file_map.root, _get_cache_directory(target))
    for path in created_paths:
        if extend_path(path).exists(follow_symlinks=False):
            raise LuxarError(f"{path} exists already: choose another directory")
    open_blend_file(blend, load_ui=True)
    libraries = list_libraries()
    try:
        copy_referenced_files(file_map)
        store_copies = _copy_stores(file_map, frame_range_only, report)
        library_copies = {path: file_map.assign_path(path) for path in libraries}
        for source, copy in (*library_copies.items(), (blend, target)):
            if libraries or frame_range_only:
                open_blend_file(source, load_ui=True)
            if source == blend and frame_range_only:
                _clamp_current_frames()
            cache_directory = _get_cache_directory((source == blend and origin) or source)
            if extend_path(cache_directory).is_dir():
                copy_directory(cache_directory, _get_cache_directory(copy))
            redirect_references(file_map, store_copies, copy)
            if source != blend:
                _keep_unused_data()
            save_blend_copy(copy, remap_paths=False)
        open_blend_file(target)
        check_self_contained(directory)
        for copy in store_copies.values():  # a file that a format needs must not be missing
            store_registry.get_store(str(copy), wait=True)
    except BaseException:
        remove_file(target)
        for path in created_paths[1:]:
            shutil.rmtree(extend_path(path), ignore_errors=True)
        raise
    return target


def _get_cache_directory(blend: Path) -> Path:
    """Blender finds point caches and simulation bakes by the name of the .blend file."""
    return blend.with_name(f"blendcache_{blend.stem}")


def _copy_stores(
    file_map: FileMap, frame_range_only: bool, report: Callable[[str], None]
) -> dict[str, Path]:
    """Return the path of each store's copy by its location."""
    objects = store_paths.filter_luxar_objects(bpy.data.objects)
    locations = sorted({*map(store_paths.get_store_location, objects)})
    slices = _find_rendered_slices() if frame_range_only else {}
    copies = {}
    for location in locations:
        report(f"Copying {location}")
        source = store_registry.get_store(location, wait=True)
        assert source
        copies[location] = copy_store(
            source,
            restore_credentials(location),
            file_map.assign_store_directory(location, is_partial=location in slices),
            store_registry.network,
            slices.get(location, ()),
        )
    return copies


def _find_rendered_slices() -> dict[str, set[Slice]]:
    """Return each store's slices, with tails, in the frame ranges of the scenes that contain it."""
    objects: dict[str, list[Any]] = defaultdict(list)
    for obj in store_paths.filter_luxar_objects(bpy.data.objects):
        objects[store_paths.get_store_location(obj)].append(obj)
    slices: dict[str, set[Slice]] = defaultdict(set)
    for scene in bpy.data.scenes:
        locations = find_store_locations(scene)
        stores = {name: store_registry.get_store(name, wait=True) for name in locations}
        for frame in range(scene.frame_start, scene.frame_end + 1) if stores else ():
            scene.frame_set(frame)
            for location, store in stores.items():
                assert store
                data_slice = get_store_slice(store, scene)
                tail_length = max(obj.luxar.tail_length for obj in objects[location])
                tail = iter_earlier_slices(store.dimensions, data_slice, tail_length)
                slices[location] |= {data_slice, *(earlier for earlier, _ in tail)}
    return dict(slices)


def _clamp_current_frames() -> None:
    for scene in bpy.data.scenes:
        if scene.is_editable and not scene.frame_start <= scene.frame_current <= scene.frame_end:
            scene.frame_set(scene.frame_start)


def _keep_unused_data() -> None:
    """Blender does not save data without users, which another file may link from a library."""
    for data_block in bpy.data.user_map():
        if not (data_block.users or data_block.library):
            data_block.use_fake_user = True
