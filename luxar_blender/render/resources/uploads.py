"""Caches geometry on the GPU for all rasterizers, until it is garbage-collected or evicted.

Geometries that are uploaded together share a pool of textures, so that many small nodes need few
dispatches. Large point and splat sets are split over several pools, which bounds the memory used
for packing. The blocks of a packed geometry are uploaded as they are (packed_pools.py).
"""

import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from operator import attrgetter
from typing import Any

import gpu
import numpy as np
from numpy.typing import NDArray

from ...core.blocks import PackedBlock
from ...core.geometry import Geometry, Mesh, Splats
from ..device import arrays, recycling, textures
from ..device.layouts import pack_vector
from ..device.textures import Texture
from . import packed_pools, packing
from .budget import estimate_bytes
from .gpu_context import get_gpu_context
from .primitives import Primitive, get_primitive

MAX_BATCH_ELEMENTS = 1 << 21
"""The limit on elements in an `ElementRange`, and in an order-independent batch."""


class StreamPool:
    """The textures that one dispatch reads its elements from."""

    def __init__(self, primitive: Primitive, streams: dict[str, Any], is_packed: bool) -> None:
        self.primitive, self._streams = primitive, streams
        self.defines = packed_pools.get_packed_defines() if is_packed else {}
        """Those of shaders/scene/lib/attributes.glsl."""

    @property
    def streams(self) -> dict[str, Any]:
        """Its shader resources. Do not keep them: a streamed pool replaces the previous one's."""
        return self._streams


@dataclass(frozen=True)
class ElementRange:
    """Consecutive elements of one geometry. The tuples are the fields of a `Node` in shaders."""

    pool: StreamPool
    first: int
    streams: tuple[int, ...]
    source: tuple[int, ...]
    slab: int = 0
    """Sorted elements of different depth slabs may be in different batches."""


@dataclass(eq=False)
class GeometryUpload:
    """The GPU data of one geometry. It must not reference the geometry itself."""

    primitive: Primitive
    box: tuple[float, ...]
    """Centre, half extents, and the margin by which elements extend beyond the box."""
    has_sharpness: bool
    """Whether any sharpness differs from the default, for which shaders have a fast path."""
    has_joints: bool
    """Whether segments may share vertices. Shaders have a fast path for disjoint segments."""
    has_byte_colors: bool
    has_alpha: bool
    style_key: str
    """The geometry's style-relevant properties, as a string, since Python caches its hash."""
    byte_count: int = 0
    """The bytes that it occupies in its pools."""
    is_reupload: bool = False
    """Whether the geometry has been on the GPU before."""
    finalizer: Any = None
    ranges: list[ElementRange] = field(default_factory=list)
    mesh_cache: dict[str, Any] = field(default_factory=dict)
    """A mesh's index buffer, image and longest edge, each created on first use."""


def release_unused() -> None:
    """Free the GPU data of collected geometries, and the scratch arrays once no upload is left."""
    context = get_gpu_context()
    if context.pending_release:
        context.pending_release.clear()
        if not context.uploads:
            arrays.release_scratch()
            recycling.trim_free_textures(0)
    recycling.trim_free_textures()


def upload_stream(texels: NDArray[Any], bits: int = 32, verify: bool = True) -> Texture:
    """Upload a stream."""
    get_gpu_context().upload_count += 1
    stream = arrays.upload_array(texels, bits)
    if verify:
        textures.verify_allocation(stream)
    return stream


def create_upload(geometry: Geometry) -> GeometryUpload:
    """Describe a geometry, without any ranges."""
    primitive, has_alpha = get_primitive(geometry), geometry.has_alpha
    has_byte_colors = not geometry.blocks and geometry.colors.dtype == np.uint8
    low, high = geometry.bounds
    centre = ((low + high) / 2).astype("f4")  # the shader subtracts exactly this
    if isinstance(geometry, Splats) and geometry.capture_model:
        centre = np.clip(0, low, high).astype("f4")  # one stray splat must not cost precision
    half_extents, margin = np.maximum(high - centre, centre - low), primitive.get_margin(geometry)
    shading = primitive.get_shading(geometry)
    return GeometryUpload(
        primitive,
        box=(*centre.tolist(), *half_extents.tolist(), float(margin)),
        has_sharpness=primitive.has_sharpness(geometry),
        has_joints=primitive.has_joints(geometry),
        has_byte_colors=has_byte_colors,
        has_alpha=has_alpha,
        style_key=repr(
            (
                primitive.define,
                has_byte_colors,
                has_alpha,
                geometry.has_scalars,
                geometry.subsample_step,
                shading,
            )
        ),
    )


def split_into_ranges(
    pool: StreamPool,
    first: int,
    count: int,
    first_element: int = 0,
    first_vertex: int = 0,
    streams: tuple[int, ...] = (0, 0, 0, 0),
) -> Iterator[ElementRange]:
    """Yield ranges for `count` elements of a geometry from index `first`.

    In a packed pool, `first_vertex` is the index of their block.
    """
    for offset in range(0, count, MAX_BATCH_ELEMENTS):
        source = pack_vector(
            "source",
            first_element=first_element + offset,
            first_vertex=first_vertex,
            element_count=min(count - offset, MAX_BATCH_ELEMENTS),
            subsample_step=1,
        )
        yield ElementRange(pool, first + offset, streams, source)


def _upload_packed(new: list[tuple[Geometry, GeometryUpload]]) -> None:
    entries: dict[Primitive, list[tuple[PackedBlock, GeometryUpload, int]]] = defaultdict(list)
    for geometry, upload in new:
        firsts = accumulate((block.count for block in geometry.blocks), initial=0)
        for block, first in zip(geometry.blocks, firsts, strict=False):
            assert isinstance(block, PackedBlock), "a deferred geometry must be streamed"
            entries[upload.primitive].append((block, upload, first))
    word_arrays = []
    for primitive, members in entries.items():
        for group in packed_pools.group_blocks([block for block, _, _ in members]):
            streams = packed_pools.upload_blocks(primitive, [members[i][0] for i in group])
            pool = StreamPool(primitive, streams, is_packed=True)
            word_arrays.append(streams.words)
            for index, (block, upload, first) in enumerate(members[i] for i in group):
                upload.ranges += split_into_ranges(pool, first, block.count, first_vertex=index)
                upload.byte_count += block.buffer.nbytes
    for _, upload in new:
        upload.ranges.sort(key=attrgetter("first"))
    recycling.verify_allocation(word_arrays)


type _PoolEntry = tuple[Geometry, GeometryUpload, slice]


def _fill_pool(entries: list[_PoolEntry]) -> None:
    pool, spans = StreamPool(entries[0][1].primitive, {}, is_packed=False), {}
    for name, pack_columns in pool.primitive.streams.items():
        parts = [
            packing.slice_columns(pack_columns(geometry), rows) for geometry, _, rows in entries
        ]
        texels, spans[name] = packing.interleave_columns(parts)
        pool.streams[name] = upload_stream(texels, verify=False)
        for (_, upload, _), (_, length) in zip(entries, spans[name], strict=True):
            upload.byte_count += length * texels[0].nbytes
    textures.verify_allocation(*pool.streams.values())
    for index, (_, upload, rows) in enumerate(entries):
        entry_spans = {name: span[index] for name, span in spans.items()}
        first_color, color_count = entry_spans["colors"]
        first_attribute, attribute_count = entry_spans["attributes"]
        streams = pack_vector(
            "streams",
            first_color=first_color,
            color_stride=int(color_count > 1),
            first_attribute=first_attribute,
            attribute_stride=int(attribute_count > 1),
        )
        first_vertex = entry_spans["positions"][0]
        first_element, element_count = entry_spans.get("indices", entry_spans["positions"])
        upload.ranges += split_into_ranges(
            pool, rows.start or 0, element_count, first_element, first_vertex, streams
        )


def _partition_into_pools(
    new: Iterable[tuple[Geometry, GeometryUpload]],
) -> Iterator[list[_PoolEntry]]:
    open_pools: dict[object, list[_PoolEntry]] = defaultdict(list)
    vertex_counts: dict[object, int] = defaultdict(int)
    for geometry, upload in new:
        colors = geometry.colors
        key = upload.primitive, colors.shape[1] if colors.dtype == np.uint8 else "float"
        vertex_count = len(geometry.positions)
        divisible = "indices" not in upload.primitive.streams
        for first in range(0, vertex_count, MAX_BATCH_ELEMENTS) if divisible else (0,):
            if (
                vertex_counts[key]
                and vertex_counts[key] + vertex_count - first > MAX_BATCH_ELEMENTS
            ):
                yield open_pools.pop(key)
                vertex_counts[key] = 0
            open_pools[key].append(
                (geometry, upload, slice(first, first + MAX_BATCH_ELEMENTS if divisible else None))
            )
            vertex_counts[key] += vertex_count - first
    yield from open_pools.values()


def _schedule_release(key: int) -> None:
    context = get_gpu_context()
    context.pending_release.append(context.uploads.pop(key, None))


def _evict_idle(requested: set[int], free_bytes: int) -> None:
    """Evict the least recently used uploads that exceed the budgets, except `requested` ones."""
    context = get_gpu_context()
    remaining_bytes = {True: context.idle_bytes, False: context.first_pass_bytes}
    for key, upload in reversed(context.uploads.copy().items()):
        if key in requested:
            continue
        remaining_bytes[upload.is_reupload] -= upload.byte_count
        if remaining_bytes[upload.is_reupload] < 0 or upload.byte_count > free_bytes:
            upload.finalizer.detach()
            _schedule_release(key)
        else:
            free_bytes -= upload.byte_count
    context.pending_release.clear()


def ensure_uploaded(geometries: list[Geometry], reserved_bytes: int = 0) -> list[GeometryUpload]:
    """Return the upload of each geometry, none of which may be empty or deferred.

    Idle uploads are evicted to leave `reserved_bytes` of the data budget free.
    """
    context = get_gpu_context()
    requested = {id(geometry): geometry for geometry in geometries}
    new = [
        (geometry, create_upload(geometry))
        for key, geometry in requested.items()
        if key not in context.uploads
    ]
    if new or reserved_bytes:
        used_bytes = reserved_bytes + sum(map(estimate_bytes, requested.values()))
        _evict_idle(set(requested), context.data_budget_bytes - used_bytes)
    _upload_packed([entry for entry in new if entry[0].blocks])
    for entries in _partition_into_pools(entry for entry in new if not entry[0].blocks):
        _fill_pool(entries)
    for geometry, upload in new:
        context.uploads[id(geometry)], upload.is_reupload = (
            upload,
            geometry in context.previously_uploaded,
        )
        context.previously_uploaded.add(geometry)
        # It must also run at exit: freeing textures after Blender has shut down crashes.
        upload.finalizer = weakref.finalize(geometry, _schedule_release, id(geometry))
    for key in requested:
        context.uploads[key] = context.uploads.pop(key)  # the dictionary is in LRU order
    return [context.uploads[id(geometry)] for geometry in geometries]


def get_index_buffer(mesh: Mesh, upload: GeometryUpload) -> Any:
    """Return a mesh's index buffer."""
    if "indices" not in upload.mesh_cache:
        faces = np.ascontiguousarray(mesh.faces, "u4")
        upload.mesh_cache["indices"] = gpu.types.GPUIndexBuf(type="TRIS", seq=faces)
    return upload.mesh_cache["indices"]
