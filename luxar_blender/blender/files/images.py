"""Writing image files atomically."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ...core import filesystem
from ...errors import LuxarError
from . import exr, png

FORMATS = {".png": "PNG", ".exr": "OPEN_EXR"}


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the `with` block succeeds."""
    # Several machines may share the directory. No frame glob pattern matches this name.
    partial_name = f".{path.name[-64:]}.{secrets.token_hex(4)}.partial"
    try:
        partial_path = create_parent_directory(path) / partial_name
        try:
            yield partial_path
            replace_output(partial_path, path)
        except BaseException:
            with suppress(OSError):
                filesystem.remove_file(partial_path)
            raise
    except OSError as error:
        raise LuxarError(f"cannot write {path}: {error.strerror}") from error


def create_parent_directory(path: Path) -> Path:
    """Create and return the directory of an output file, after validating the file's name."""
    if filesystem.is_reserved_name(path.name):
        raise LuxarError(f"cannot write {path}: not a valid file name on Windows")
    directory = filesystem.extend_path(path.parent)
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def replace_output(source: Path, target: Path) -> None:
    """Rename `source` to `target`. On Windows, a PermissionError names its usual cause."""
    try:
        filesystem.replace_file(source, target)
    except PermissionError as error:
        if filesystem.IS_WINDOWS:
            error.strerror = "it is open in another program, or read-only"
        raise


def remove_partial_files(paths: Iterable[Path]) -> None:
    """Delete the temporary files that killed processes left for `paths`."""
    names = {(path.parent, f".{path.name[-64:]}") for path in paths}
    for directory in {directory for directory, _ in names}:
        for partial_path in filesystem.extend_path(directory).glob(".*.partial"):
            if (directory, partial_path.name.rsplit(".", 2)[0]) in names:
                with suppress(PermissionError):  # on Windows, its process is still running
                    partial_path.unlink(missing_ok=True)


def write_image(path: Path, pixels: NDArray[Any], alpha: bool = False, label: str = "") -> None:
    """Write RGBA pixels, top row first: 8 or 16 bits of sRGB to a PNG, or linear floats to an EXR.

    Any thread may call this.
    """
    is_png = FORMATS[path.suffix.lower()] == "PNG"
    parts = (
        png.encode_png(pixels, alpha, label) if is_png else [exr.encode_exr(pixels, alpha, label)]
    )
    with write_atomically(path) as partial_path, partial_path.open("wb") as file:
        file.writelines(parts)
