"""One array of a store, with its references, broadcasting and encoding resolved."""

from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core import limits
from ...core.attributes import Attributes, format_value
from ...errors import StoreError
from .chunks import ChunkReader
from .encodings import read_encoding
from .layout import read_layout
from .metadata_index import MetadataIndex

MAX_CACHED_CHUNK_ROWS = 6
"""Enough for the vertices of two blocks of a polyline's index."""
_MAX_CACHED_CHUNK_ROW_VALUES = 2**18


class StoredArray:
    """The decoded shape and the encoding of an array. reading.py reads its rows."""

    def __init__(self, metadata_index: MetadataIndex, key: str, error_context: str) -> None:
        self.error_context = error_context
        self.is_remote = metadata_index.storage.is_remote
        self._metadata_index = metadata_index
        key, spec = _resolve_reference(metadata_index, key, error_context)
        layout = read_layout(metadata_index.documents[key], error_context)
        limits.check_limit(
            prod(layout.shape[1:]), 4 * limits.MAX_IMAGE_SIDE, "values in a row", error_context
        )
        self.chunks = ChunkReader(metadata_index.storage, key, layout, error_context)
        self.rows_per_chunk = layout.chunk_shape[0]
        self.stored_dtype = layout.codec_config.dtype
        row_count, *row_shape = layout.shape
        self.encoding_name = spec.get_string("name", "none")
        self.encoding = read_encoding(spec, self.stored_dtype, row_shape[-1] if row_shape else 1)
        if self.encoding.width:
            if row_shape not in ([], [1]):
                raise StoreError(f"{error_context}: a row lookup table requires one code per row")
            row_shape = [self.encoding.width]
        self.is_uniform = self.encoding_name == "broadcasted"
        """Whether a single stored row is broadcast to all rows."""
        self.inline_row: NDArray[Any] | None = None
        """The broadcast row, if it is stored in the metadata."""
        if self.is_uniform:
            if row_count != 1 or "n_elements" not in spec:
                raise spec.make_error("n_elements", "how often the array's only row repeats")
            row_count = spec.get_int("n_elements", 0)
            self.inline_row = self._parse_inline_row(spec, prod(row_shape))
        limits.check_limit(row_count, limits.MAX_STORED_ROWS, "rows", error_context)
        self.shape = (row_count, *row_shape)
        self.width = prod(row_shape)
        """The number of values in a row."""
        self.was_read = False
        self._decode_tables: dict[int, NDArray[Any]] = {}

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def chunk_row_cache(self) -> dict[tuple[int, bool], NDArray[Any]] | None:
        """LRU cache of column-major chunk rows, decoded or as codes. None if over budget."""
        value_count = min(self.rows_per_chunk, len(self)) * self.width
        cached_value_count = min(MAX_CACHED_CHUNK_ROWS * value_count, len(self) * self.width)
        byte_count = cached_value_count * self.encoding.dtype.itemsize
        remaining_bytes = self._metadata_index.remaining_cache_bytes
        if value_count > _MAX_CACHED_CHUNK_ROW_VALUES or byte_count > remaining_bytes:
            return None
        self._metadata_index.remaining_cache_bytes -= byte_count
        return {}

    def decode(self, codes: NDArray[Any], column: int) -> NDArray[Any]:
        """Decode the `codes` of one column, through a lookup table if the array is long."""
        code_count = 2 ** (8 * self.stored_dtype.itemsize)
        is_lookup = self.encoding_name.startswith("lut")
        if not self.encoding.decode_function or is_lookup or len(self) < 2 * code_count:
            return self.encoding.decode(codes, column)
        if column not in self._decode_tables:
            self._decode_tables[column] = self.encoding.decode(np.arange(code_count), column)
        return self._decode_tables[column].take(codes, mode="clip")  # the cheapest bounds check

    def _parse_inline_row(self, spec: Attributes, width: int) -> NDArray[Any] | None:
        if "value" not in spec:
            return None
        with np.errstate(all="ignore"):
            return spec.require_floats("value", width).astype(self.encoding.dtype).reshape(1, width)

    def require_shape(self, row_count: int | None, *widths: int) -> "StoredArray":
        """Return self if it has `row_count` rows and one of `widths`; else raise StoreError."""
        if row_count is not None and len(self) != row_count:
            raise StoreError(
                f"{self.error_context}: has {len(self):,} rows where the node has {row_count:,}"
            )
        if len(self.shape) > 2 or self.width not in widths:
            expected = " or ".join(map(str, widths))
            raise StoreError(
                f"{self.error_context}: has shape {self.shape}; expected {expected} columns"
            )
        return self


def _resolve_reference(
    metadata_index: MetadataIndex, key: str, error_context: str
) -> tuple[str, Attributes]:
    """Follow references to the array that holds the data; return its key and its encoding."""
    for _ in range(limits.MAX_NESTING_DEPTH):
        spec = metadata_index.get_attributes(key, error_context).get_child("encoding")
        if spec.get_string("name", "none") != "array_ref":
            return key, spec
        key = spec.get_string("target", "").removeprefix("/")
        is_valid_key = key and not {"", ".", ".."} & {*key.split("/")}
        document = metadata_index.find_document(key) if is_valid_key else None
        if (document or {}).get("node_type") != "array":
            raise StoreError(
                f"{error_context}: refers to {format_value(key)}, which is no array of this store"
            )
    raise StoreError(f"{error_context}: its references form a cycle")
