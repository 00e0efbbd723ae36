"""The directories that hold the files of converted volumes and baked objects."""

import itertools
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import bpy

from ...errors import LuxarError
from ..objects.store_paths import make_absolute

type DirectoryFactory = Callable[[str], Path]
"""Creates a new directory for the object with a given name."""


@contextmanager
def create_cache_directories(parent: str | Path | None) -> Iterator[DirectoryFactory]:
    """Yield a factory of directories in `parent`. They are deleted if the block raises."""
    created: list[Path] = []

    def create_directory(name: str) -> Path:
        root = _get_parent_directory(parent)
        # An existing directory may belong to an earlier conversion, or to another .blend file.
        paths = (root / f"{bpy.path.clean_name(name)}_{index}" for index in itertools.count(1))
        path = next(path for path in paths if not path.exists())
        path.mkdir(parents=True)
        created.append(path)
        return path

    try:
        yield create_directory
    except BaseException as error:
        for path in created:
            shutil.rmtree(path, ignore_errors=True)
        if isinstance(error, OSError):
            raise LuxarError(f"cannot write the converted data: {error}") from error
        raise


def _get_parent_directory(parent: str | Path | None) -> Path:
    blend_path = bpy.data.filepath
    if parent and str(parent).startswith("//") and not blend_path:
        raise LuxarError(f"directory {str(parent)!r} is relative to a .blend file that is unsaved")
    if parent:
        return Path(make_absolute(str(parent), blend_path))
    if blend_path:
        return Path(blend_path).with_name(f"{Path(blend_path).stem}_converted")
    # Not the temporary directory, which Blender deletes although the file may be saved later.
    return Path(bpy.utils.user_resource("DATAFILES", path="luxar_converted"))


def to_blender_path(path: Path) -> str:
    """Return a path that is relative if `path` is below the directory of the .blend file."""
    is_relative = bpy.data.filepath and path.is_relative_to(Path(bpy.data.filepath).parent)
    return bpy.path.relpath(str(path)) if is_relative else str(path)
