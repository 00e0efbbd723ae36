"""Parses zarr array metadata into chunk keys, shapes and codecs."""

import json
import threading
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from ...core.attributes import format_value
from ...errors import StoreError
from .compressors import DECOMPRESSORS, Decompressor
from .metadata_index import Document

_MAX_AXIS_COUNT = 5
_MAX_CACHED_CODEC_CONFIGS = 256
_DELTA = "luxar_delta_v1"
_SHARDING = "sharding_indexed"
_VERSION_2_KEYS = "dtype", "fill_value", "order", "compressor", "dimension_separator"
_VERSION_3_KEYS = "node_type", "data_type", "fill_value", "chunk_key_encoding"


@dataclass(frozen=True, kw_only=True)
class CodecConfig:
    """The shape-independent metadata, which many arrays share."""

    dtype: np.dtype[Any]
    fill_value: Any
    key_formats: tuple[str, ...]
    """The format string of a chunk key, indexed by the number of axes."""
    decompress: Decompressor
    has_checksum: bool

    def format_key(self, grid_index: tuple[int, ...]) -> str:
        return self.key_formats[len(grid_index)].format(*grid_index)


codec_config_cache: dict[str, CodecConfig] = {}
"""Parsed configs by metadata JSON. A subprocess that receives them need not import zarr."""


@dataclass(frozen=True, kw_only=True)
class ArrayLayout:
    """The storage of one array."""

    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    codec_config: CodecConfig
    delta_columns: int | None
    """The column count of Luxar's delta filter, if the array has it."""
    shard: tuple[int, ...] | None = None
    """How many chunks a shard holds along each axis."""
    index_at_start: bool = False
    index_checksum: bool = False


def read_layout(document: Document, error_context: str) -> ArrayLayout:
    """Interpret the metadata of an array."""
    try:
        return _parse_layout(document)
    except StoreError as error:
        raise StoreError(f"{error_context}: {error}") from None
    except Exception as error:  # zarr and its codecs raise errors of many kinds
        raise StoreError(
            f"{error_context}: invalid zarr metadata: {format_value(error)}"
        ) from error


def _parse_layout(document: Document) -> ArrayLayout:
    shape = _parse_shape(document["shape"], minimum=0)
    sharding: dict[str, Any] = {}
    if document["zarr_format"] == 2:
        chunk_shape = _parse_shape(document["chunks"])
        filters = document.get("filters") or []
        deltas = [entry for entry in filters if entry["id"] == _DELTA]
        if len(deltas) != len(filters) or document["order"] != "C":
            raise StoreError("uses a zarr filter or an order that Luxar does not write")
        shared_metadata = {key: document[key] for key in _VERSION_2_KEYS if key in document}
    else:
        chunk_shape = _parse_shape(document["chunk_grid"]["configuration"]["chunk_shape"])
        codecs = document["codecs"]
        if [codec["name"] for codec in codecs] == [_SHARDING]:
            shard_config = codecs[0]["configuration"]
            shard_shape = chunk_shape
            chunk_shape = _parse_shape(shard_config["chunk_shape"])
            codecs = shard_config["codecs"]
            lengths = zip(shard_shape, chunk_shape, strict=True)
            if any(shard_length % chunk_length for shard_length, chunk_length in lengths):
                raise StoreError("its chunks do not divide its shards")
            sharding = {
                "shard": tuple(
                    shard_length // chunk_length
                    for shard_length, chunk_length in zip(shard_shape, chunk_shape, strict=True)
                ),
                "index_at_start": shard_config.get("index_location") == "start",
                "index_checksum": any(c["name"] == "crc32c" for c in shard_config["index_codecs"]),
            }
        deltas = [codec["configuration"] for codec in codecs if codec["name"] == _DELTA]
        shared_metadata = {key: document[key] for key in _VERSION_3_KEYS}
        shared_metadata["codecs"] = [codec for codec in codecs if codec["name"] != _DELTA]
        for codec in shared_metadata["codecs"]:
            if codec["name"] not in ("bytes", "crc32c", *DECOMPRESSORS):
                raise StoreError(f"unknown codec {format_value(codec['name'])}")
    if len(chunk_shape) != len(shape):
        raise StoreError("its chunks and its shape differ in their number of axes")
    cache_key = json.dumps({**shared_metadata, "zarr_format": document["zarr_format"]})
    if (codec_config := codec_config_cache.get(cache_key)) is None:
        if len(codec_config_cache) >= _MAX_CACHED_CODEC_CONFIGS:
            codec_config_cache.clear()
        codec_config = codec_config_cache[cache_key] = _build_codec_config(cache_key)
    columns = None
    if deltas:
        (delta,) = deltas
        (columns,) = _parse_shape([delta["cols"]])
        if codec_config.dtype.name != f"uint{delta['bits']}" or codec_config.dtype.itemsize > 2:
            raise StoreError("its delta filter does not fit its data type")
        if columns != (chunk_shape[-1] if len(chunk_shape) > 1 else 1):
            raise StoreError("its delta filter does not fit its chunks")
    return ArrayLayout(
        shape=shape,
        chunk_shape=chunk_shape,
        codec_config=codec_config,
        delta_columns=columns,
        **sharding,
    )


def _parse_shape(values: Any, minimum: int = 1) -> tuple[int, ...]:
    if not 1 <= len(values) <= _MAX_AXIS_COUNT or any(
        type(n) is not int or n < minimum for n in values
    ):
        raise StoreError(f"{format_value(values)} is not a valid shape")
    return tuple(values)


def _import_zarr() -> ModuleType:
    """Import zarr lazily, since the import takes about 0.3 s."""
    import zarr.storage

    return zarr


def preload_zarr() -> None:
    """Import zarr on a background thread, before a store is read."""
    threading.Thread(target=_import_zarr, daemon=True).start()


def _build_codec_config(shared_metadata: str) -> CodecConfig:
    """Parse `shared_metadata` by opening a one-element zarr array with the same codecs."""
    zarr = _import_zarr()
    document = {**json.loads(shared_metadata), "shape": [1]}
    if document["zarr_format"] == 2:
        document.update(chunks=[1], filters=None)
        names = [document["compressor"]["id"]] if document["compressor"] else []
    else:
        document["chunk_grid"] = {"name": "regular", "configuration": {"chunk_shape": [1]}}
        names = [codec["name"] for codec in document["codecs"][1:]]
    checksum = names[-1:] == ["crc32c"]
    compressors = names[:-1] if checksum else names
    if len(compressors) > 1 or not {*compressors} <= DECOMPRESSORS.keys():
        raise StoreError(f"unknown codec {format_value(compressors[-1])}")
    array = zarr.Array.from_dict(zarr.storage.StorePath(zarr.storage.MemoryStore()), document)
    dtype = np.dtype(array.dtype)
    if dtype.kind not in "uif":
        raise StoreError(f"holds {format_value(dtype.name)} instead of numbers")
    if getattr(array.serializer, "endian", None) == "big":
        dtype = dtype.newbyteorder(">")
    return CodecConfig(
        dtype=dtype,
        fill_value=array.fill_value or 0,
        key_formats=tuple(
            array.metadata.encode_chunk_key((0,) * axis_count).replace("0", "{}")
            for axis_count in range(_MAX_AXIS_COUNT + 1)
        ),
        decompress=DECOMPRESSORS[compressors[0] if compressors else None],
        has_checksum=checksum,
    )
