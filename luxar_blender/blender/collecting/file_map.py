"""The layout of a collected project's files."""

from pathlib import Path

from ...core.filesystem import make_valid_name
from ...store.storage.network import is_remote


class FileMap:
    """Gives each source directory a subdirectory of `root`, in which files keep their names.

    Image sequences, UDIM tiles and multi-file formats depend on those names.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.copies: dict[Path, Path] = {}
        """The path of each source's copy."""
        self._directories: dict[object, Path] = {}
        self._used_names: set[str] = set()

    def assign_path(self, source: Path) -> Path:
        """Record that `source` is part of the project, and return the path for its copy."""
        copy = self._assign_directory(source.parent, source.parent.name) / source.name
        return self.copies.setdefault(source, copy)

    def assign_store_directory(self, location: str, is_partial: bool) -> Path:
        """Return the parent for a store's copy; one of its own if the copy gets a new name."""
        if is_remote(location):
            return self._assign_directory(location, "downloads")
        parent = Path(location).parent
        return self._assign_directory(location if is_partial else parent, parent.name)

    def _assign_directory(self, key: object, name: str) -> Path:
        if key not in self._directories:
            stem = name = make_valid_name(name.lstrip(".") or "root")
            suffix = 1
            while name.casefold() in self._used_names:
                suffix += 1
                name = f"{stem}_{suffix}"
            self._used_names.add(name.casefold())
            self._directories[key] = self.root / name
        return self._directories[key]
