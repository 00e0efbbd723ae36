"""Copies a zarr hierarchy key by key: a server lists no files, and slices need only some."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ...core import limits
from ...core.attributes import format_value
from ...core.filesystem import extend_path, make_valid_name
from ...errors import StoreError
from ..arrays.metadata_index import Document, MetadataIndex, join_key
from ..model.dimensions import Slice
from ..model.source import SceneSource
from ..opening import open_zarr_source
from ..scene import open_storage
from ..storage.base import Storage
from ..storage.locations import ROOT_FILES
from ..storage.network import NetworkConfig

MAX_ARRAY_CHUNKS = 100_000_000
_THREAD_COUNT, _BATCH_SIZE = 16, 4096
_METADATA_FILES = {2: (".zarray", ".zattrs", ".zgroup"), 3: ("zarr.json",)}


class _RecordingStorage(Storage):
    """Records the keys that are read from another storage."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self.name, self.is_remote = storage, storage.name, storage.is_remote
        self.modification_times = storage.modification_times
        self.keys: set[str] = set()

    def _read(self, key: str, max_bytes: int, byte_range: slice | None) -> bytes | None:
        self.keys.add(key)
        return self._storage.read(key, max_bytes, byte_range)

    def list_directories(self, prefix: str) -> Iterable[str]:
        return self._storage.list_directories(prefix)

    def has_changed(self) -> bool:
        return self._storage.has_changed()


def copy_zarr_keys(
    location: str, target: Path, network: NetworkConfig, slices: Collection[Slice], columns: str
) -> None:
    """Copy all metadata, and all chunks or only those that `slices` need."""
    storage = open_storage(location, network)
    index = MetadataIndex(recorder := _RecordingStorage(storage))
    source = open_zarr_source(index, columns)
    unused_arrays = _read_slices(source, index, recorder, slices) if slices else set()
    for overlay in source.overlays:
        if overlay.image_file:
            source.read_overlay_image(overlay)

    metadata_files = _METADATA_FILES[3 if index.documents[""].get("zarr_format") == 3 else 2]
    # A reader takes files that are newer than the root's metadata for an upload in progress.
    root_keys = [*metadata_files, ".zmetadata"]
    keys = itertools.chain(
        (join_key(key, name) for key in index.documents if key for name in metadata_files),
        recorder.keys.difference(root_keys),
        (
            join_key(key, chunk)
            for key, document in index.documents.items()
            if document.get("node_type") == "array" and key not in unused_arrays
            for chunk in _iter_chunk_keys(document, f"{storage.name}, array {format_value(key)}")
        ),
    )
    copy_key = partial(_copy_key, storage, target)
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        for batch in itertools.batched(keys, _BATCH_SIZE, strict=False):
            list(executor.map(copy_key, dict.fromkeys(batch)))
    for key in root_keys:
        copy_key(key)
    source.check_unchanged()


def _read_slices(
    source: SceneSource,
    index: MetadataIndex,
    recorder: _RecordingStorage,
    slices: Collection[Slice],
) -> set[str]:
    """Read `slices` of every leaf. Return the arrays that need only the recorded chunks."""
    is_shown_by_group: dict[str, bool] = {}
    for leaf in source.nodes.values():
        if not leaf.sub_lod_keys or leaf.error_message:
            continue
        queries = {source.build_query(leaf, data_slice) for data_slice in slices}
        shown_queries = [query for query in queries if query.slabs is not None]
        is_shown_by_group |= dict.fromkeys(leaf.sub_lod_keys, bool(shown_queries))
        for query in shown_queries:
            query.read()
    read_prefixes = {
        "/".join(parts[:length])
        for parts in (key.split("/") for key in recorder.keys)
        for length in range(len(parts))
        if parts[-1] not in ROOT_FILES
    }
    # An array of a shown node that no slice reads holds labels, which picking needs.
    return {
        key
        for group, is_shown in is_shown_by_group.items()
        for key in index.list_array_keys(group)
        if key in read_prefixes or not is_shown
    }


def _iter_chunk_keys(document: Document, error_context: str) -> Iterator[str]:
    """Yield the name of each chunk or shard file that an array may have."""
    try:
        if document["zarr_format"] == 2:
            chunk_shape, prefix = document["chunks"], []
            # Early OME-Zarr writers nested the chunks without declaring it.
            separators = document.get("dimension_separator") or "./"
        else:
            chunk_shape = document["chunk_grid"]["configuration"]["chunk_shape"]
            encoding = document["chunk_key_encoding"]
            prefix = ["c"] if encoding["name"] == "default" else []
            separators = encoding.get("configuration", {}).get("separator", "/" if prefix else ".")
        lengths = zip(document["shape"], chunk_shape, strict=True)
        grid = [range(math.ceil(length / chunk_length)) for length, chunk_length in lengths]
    except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise StoreError(f"{error_context}: invalid zarr metadata: {error!r}") from error
    limits.check_limit(math.prod(map(len, grid)), MAX_ARRAY_CHUNKS, "chunks", error_context)
    for grid_index in itertools.product(*grid):
        parts = [*prefix, *map(str, grid_index)] or ["0"]
        yield from {separator.join(parts) for separator in separators}


def _copy_key(storage: Storage, directory: Path, key: str) -> None:
    segments = key.split("/")
    if "\\" in key or any(make_valid_name(segment) != segment for segment in segments):
        raise StoreError(f"{storage.name}: {format_value(key)} is not a valid file name")
    target = extend_path(directory.joinpath(*segments))
    if not target.exists() and (content := storage.read(key, limits.MAX_CHUNK_BYTES)) is not None:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
