"""Reads an array with any codecs through zarr, from one of our storage backends."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.abc import store as zarr_store
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.storage import StorePath

from ...core import limits
from ...core.attributes import format_value
from ...errors import StoreError
from ..arrays.metadata_index import Document
from ..storage.base import Storage
from .image import VoxelArray


class GeneralZarrArray(VoxelArray):
    """Serves filters, Fortran order, transposed chunks, booleans and the rarer compressors."""

    def __init__(self, storage: Storage, key: str, document: Document, error_context: str) -> None:
        metadata = {name: value for name, value in document.items() if name != "attributes"}
        if "pickle" in str(metadata).lower():
            raise StoreError(f"{error_context}: has the pickle codec, which can run any code")
        if metadata.get("zarr_format") == 2:
            del metadata["node_type"]
        try:
            self._array = zarr.Array.from_dict(StorePath(_StorageAdapter(storage), key), metadata)
            chunk_shape, dtype = self._array.chunks, np.dtype(self._array.dtype)
        except Exception as error:  # zarr and its codecs raise errors of many kinds
            raise StoreError(
                f"{error_context}: invalid or unsupported zarr metadata: {format_value(error)}"
            ) from error
        super().__init__(self._array.shape, chunk_shape, dtype, error_context, storage.is_remote)

    def read(self, box: Sequence[range]) -> NDArray[Any]:
        try:
            voxels = self._array[tuple(slice(span.start, span.stop) for span in box)]
        except StoreError as error:
            raise StoreError(f"{self.error_context}: {error}") from error
        except Exception as error:
            raise StoreError(
                f"{self.error_context}: a chunk at {[span.start for span in box]} is corrupt or "
                f"cut short: {format_value(error)}"
            ) from error
        return np.ascontiguousarray(voxels, self.dtype)


class _StorageAdapter(zarr_store.Store):
    """A read-only zarr store that cannot be listed."""

    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, storage: Storage) -> None:
        super().__init__(read_only=True)
        self._storage = storage

    def __eq__(self, other: object) -> bool:
        return self is other

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: zarr_store.ByteRequest | None = None
    ) -> Buffer | None:
        match byte_range:
            case zarr_store.RangeByteRequest(start=start, end=end):
                span: slice | None = slice(start, end)
            case zarr_store.OffsetByteRequest(offset=offset):
                span = slice(offset, None)
            case zarr_store.SuffixByteRequest(suffix=length):
                span = slice(-length, None)
            case _:
                span = None
        content = await asyncio.to_thread(self._storage.read, key, limits.MAX_CHUNK_BYTES, span)
        return None if content is None else prototype.buffer.from_bytes(content)

    async def get_partial_values(
        self,
        prototype: BufferPrototype,
        key_ranges: Iterable[tuple[str, zarr_store.ByteRequest | None]],
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def exists(self, key: str) -> bool:
        return self._storage.has_file(key)

    async def set(self, key: str, value: Buffer) -> None:
        raise NotImplementedError

    async def delete(self, key: str) -> None:
        raise NotImplementedError

    def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        raise NotImplementedError

    def list_dir(self, prefix: str) -> AsyncIterator[str]:
        raise NotImplementedError

    def list(self) -> AsyncIterator[str]:
        raise NotImplementedError
