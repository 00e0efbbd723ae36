"""The zarr arrays of images. Common codecs bypass zarr's event loop, which limits playback."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.attributes import format_value
from ...errors import StoreError
from ..arrays.chunks import ChunkReader
from ..arrays.layout import ArrayLayout, read_layout
from ..arrays.metadata_index import MetadataIndex, join_key
from ..storage.base import Storage
from .image import VoxelArray


def open_array(metadata_index: MetadataIndex, key: str) -> VoxelArray:
    storage = metadata_index.storage
    error_context = f"{storage.name}, array {format_value(key)}" if key else storage.name
    document = metadata_index.find_document(key)
    if document is None or document.get("node_type") != "array":
        raise StoreError(f"{error_context}: is missing; was the image copied in full?")
    if document.get("zarr_format") == 2 and not document.get("dimension_separator"):
        # Early OME-Zarr writers nested the chunks without declaring it.
        shape = document.get("shape")
        nested_key = "/".join("0" * len(shape)) if isinstance(shape, list) and shape else "0"
        with suppress(StoreError):
            if storage.has_file(join_key(key, nested_key)):
                document = {**document, "dimension_separator": "/"}
    try:
        layout = read_layout(document, error_context)
    except StoreError:
        from .zarr_adapter import GeneralZarrArray  # deferred: it imports zarr

        return GeneralZarrArray(storage, key, document, error_context)
    return _DirectZarrArray(storage, key, layout, error_context)


class _DirectZarrArray(VoxelArray):
    """An array in C order that is uncompressed or has Blosc, Zstandard or gzip, and any shards."""

    def __init__(self, storage: Storage, key: str, layout: ArrayLayout, error_context: str) -> None:
        dtype = layout.codec_config.dtype
        super().__init__(layout.shape, layout.chunk_shape, dtype, error_context, storage.is_remote)
        # The reader's limits then apply to one chunk, rather than to a row of them.
        chunk_layout = replace(layout, shape=layout.chunk_shape)
        self._chunks = ChunkReader(storage, key, chunk_layout, error_context)

    def read(self, box: Sequence[range]) -> NDArray[Any]:
        spans = [
            range(span.start // side, -(-span.stop // side))
            for span, side in zip(box, self.chunk_shape, strict=True)
        ]
        chunks = self._chunks.read_chunks([*product(*spans)], serialize_reads=False)
        # Interleave the axes of the grid of chunks with those of a chunk.
        order = np.arange(2 * len(box)).reshape(2, -1).T.ravel()
        grid = chunks.reshape(*map(len, spans), *self.chunk_shape).transpose(order)
        padded = grid.reshape(np.multiply([*map(len, spans)], self.chunk_shape))
        voxels = padded[*(slice(len(span)) for span in box)]
        return voxels.astype(self.dtype, copy=voxels.size < padded.size)
