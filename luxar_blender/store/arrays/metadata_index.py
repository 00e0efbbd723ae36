"""The groups and arrays of a zarr hierarchy, as their JSON documents.

Array metadata is parsed lazily, on the first read: opening every array of a scene with
thousands of nodes would take seconds.
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ...core import limits
from ...core.attributes import Attributes, format_value
from ...errors import StoreError
from ..storage.base import Storage

_CHUNK_CACHE_BUDGET_BYTES = 2**27

type Document = Mapping[str, Any]
"""A node's metadata in the shape of zarr v3: `node_type`, `attributes` and an array's own keys."""


def join_key(group: str, name: str) -> str:
    """Return the key of a member of a group; the root's key is empty."""
    return f"{group}/{name}" if group else name


class MetadataIndex:
    """Every document of a store by key. `documents` is empty if the store is not zarr."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.documents: dict[str, Document] = {}
        self.remaining_cache_bytes = _CHUNK_CACHE_BUDGET_BYTES
        """The remaining budget for the chunk row caches of this store's arrays."""
        self._members: dict[str, list[str]] | None = None
        self._zarr_format = 3
        try:
            self._read_root()
        except StoreError as error:
            raise StoreError(f"{storage.name}: {error}") from error

    @property
    def is_consolidated(self) -> bool:
        return self._members is not None

    def list_members(self, group: str) -> list[str]:
        """Return the names of the groups and arrays in a group."""
        if self._members is not None:
            return self._members.get(group, [])
        try:
            documents = {
                name: document
                for name in self.storage.list_directories(join_key(group, ""))
                if (document := self._read_document(join_key(group, name)))
            }
        except StoreError as error:
            raise StoreError(f"{self.storage.name}: {error}") from error
        self.documents.update((join_key(group, name), documents[name]) for name in documents)
        return list(documents)

    def find_document(self, key: str) -> Document | None:
        """Return the document of a group or an array, if there is one."""
        is_unknown = key not in self.documents and self._members is None
        if is_unknown and (document := self.read_own_document(key)):
            self.documents[key] = document
        return self.documents.get(key)

    def read_own_document(self, key: str) -> Document | None:
        """Read the document of a group or an array from its own files, ignoring consolidation."""
        try:
            return self._read_document(key)
        except StoreError as error:
            raise StoreError(f"{self.storage.name}: {error}") from error

    def list_array_keys(self, group: str) -> list[str]:
        """Return the keys of the arrays in a group."""
        keys = (join_key(group, name) for name in self.list_members(group))
        return [key for key in keys if self.documents[key].get("node_type") == "array"]

    def list_groups(self, group: str) -> list[str]:
        """Return the names of the groups in a group."""
        names = self.list_members(group)
        return [n for n in names if self.documents[join_key(group, n)].get("node_type") == "group"]

    def get_attributes(self, key: str, error_context: str) -> Attributes:
        return Attributes(self.documents[key].get("attributes") or {}, error_context)

    def _parse_json(self, key: str, content: bytes | None) -> Attributes | None:
        try:
            return None if content is None else Attributes(json.loads(content), format_value(key))
        except (ValueError, RecursionError) as error:
            raise StoreError(f"{format_value(key)} is not valid JSON: {error}") from None

    def _read_json(self, key: str) -> Attributes | None:
        return self._parse_json(key, self.storage.read(key, limits.MAX_METADATA_BYTES))

    def _read_document(self, key: str) -> Document | None:
        if self._zarr_format == 3:
            metadata = self._read_json(join_key(key, "zarr.json"))
            return metadata.values if metadata else None
        names = ".zgroup", ".zarray", ".zattrs"
        files = {
            name: file.values for name in names if (file := self._read_json(join_key(key, name)))
        }
        return _convert_v2_metadata(files)

    def _read_root(self) -> None:
        key = "zarr.json"
        if (content := self.storage.read(key, limits.MAX_METADATA_BYTES)) is None:
            self._zarr_format, key = 2, ".zmetadata"
            content = self.storage.read(key, limits.MAX_METADATA_BYTES)
        root = self._parse_json(key, content)
        if root is None:
            if document := self._read_document(""):
                self.documents[""] = document
            return
        if self._zarr_format == 3:
            self.documents[""] = root.values
            if "consolidated_metadata" in root:
                consolidated = root.get_child("consolidated_metadata").get_child("metadata")
                self._index_documents(
                    {k: consolidated.get_child(k).values for k in consolidated.values if k}
                )
        else:
            consolidated = root.get_child("metadata")
            files: dict[str, dict[str, Document]] = defaultdict(dict)
            for file in consolidated.values:
                node, _, name = file.rpartition("/")
                files[node][name] = consolidated.get_child(file).values
            self._index_documents(
                {k: v2_document for k in files if (v2_document := _convert_v2_metadata(files[k]))}
            )

    def _index_documents(self, documents: Mapping[str, Document]) -> None:
        self.documents.update(documents)
        self._members = defaultdict(list)
        for key in documents:
            group, _, name = key.rpartition("/")
            if name:
                self._members[group].append(name)


def _convert_v2_metadata(files: Mapping[str, Document]) -> Document | None:
    if ".zarray" not in files and ".zgroup" not in files:
        return None
    node_type = "array" if ".zarray" in files else "group"
    return {**files.get(".zarray", {}), "node_type": node_type, "attributes": files.get(".zattrs")}
