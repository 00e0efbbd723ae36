"""Copies local files and directories."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from ...core.filesystem import extend_path, resolve_path
from ...errors import StoreError
from ..storage.locations import ROOT_FILES


def copy_file(source: Path, target: Path) -> None:
    """Copy the contents of `source`, unless an earlier call has already created `target`."""
    if not extend_path(target).exists():
        extend_path(target.parent).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(extend_path(source), extend_path(target))


def copy_directory(source: Path, target: Path) -> None:
    """Copy a tree without its hidden files, such as `.git` and `.env`, which may hold secrets."""
    root = resolve_path(extend_path(source))
    if resolve_path(extend_path(target)).is_relative_to(root):
        raise StoreError(f"cannot copy {source} to {target}, which is inside it")
    extend_path(target).mkdir(parents=True, exist_ok=True)
    for file in _walk_files(root, root):
        copy_file(file, target / file.relative_to(root))


def _walk_files(directory: Path, root: Path) -> Iterator[Path]:
    """Yield zarr's metadata last: a reader takes newer chunks for an upload in progress."""
    for path in sorted(directory.iterdir(), key=lambda entry: entry.name in ROOT_FILES):
        if _is_hidden(path):
            continue
        if path.is_symlink() or path.is_junction():
            resolved = resolve_path(path)
            is_cycle = any(resolve_path(parent) == resolved for parent in path.parents)
            if is_cycle or not (resolved.is_relative_to(root) and resolved.exists()):
                raise StoreError(f"{path} is a link that is broken, cyclic or leads out of {root}")
        if path.is_dir():
            yield from _walk_files(path, root)
        elif path.is_file():
            yield path


def _is_hidden(path: Path) -> bool:
    if not path.name.startswith(".") or path.name in ROOT_FILES:
        return False
    return not (path.is_dir() and any((path / name).is_file() for name in ROOT_FILES))
