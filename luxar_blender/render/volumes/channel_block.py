"""The shader resources of shaders/volumes/lib/channels.glsl."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import gpu
import numpy as np
from numpy.typing import NDArray

from ...core.colormaps import get_colormap_table
from ...core.srgb import srgb_to_linear
from ..batching.camera import snap_to_zero
from ..device import textures
from ..device.arrays import get_texture_size
from ..device.layouts import build_dtype
from ..device.textures import Texture
from ..inputs.frame import Cutter
from ..resources.gpu_context import get_gpu_context
from .culling import get_slice_plane
from .residency import ChannelDraw

OPTICAL_UNITS_PER_SIDE = 100
"""A medium at the top of its window has an optical depth of 1 over this fraction of the volume's
longest side, whatever the units and the level."""

_BLOCK_DTYPE = build_dtype("VolumeChannels")
_LINEAR_QUANTUM = 1 / 256
_LABEL_WINDOW = (0.25, 0.75)
"""Maps the code 0 to 0, and every label to 1."""
_MAX_CACHED_RESOURCES = 256


class ChannelResources:
    """Caches the blocks and tables of recent draws, so that moving the camera builds none."""

    def __init__(self) -> None:
        self._current: dict[Hashable, Any] = {}
        self._previous: dict[Hashable, Any] = {}

    def begin_frame(self) -> None:
        """Release what the last frame did not use."""
        self._previous, self._current = self._current, {}

    def get_bindings(
        self,
        channels: Sequence[ChannelDraw],
        cutters: tuple[Cutter, ...],
        bricks: Sequence[int] | None,
    ) -> dict[str, Any]:
        """Return the resources by name. `bricks` limits the page table of a single channel."""
        tables = [*map(_get_color_table, channels)]
        block_key = cutters, *((c.item, c.atlas.layout, c.atlas.grid) for c in channels)
        page_key = tuple((c.atlas.version, c.volume.first_row) for c in channels)

        def upload_pages() -> Texture:
            pages = [c.atlas.build_pages(c.volume, bricks) for c in channels]
            return _upload_texels(
                _pad_rows(pages, get_texture_size(sum(map(len, pages)))), "RGBA32F"
            )

        def upload_tables() -> tuple[Texture, object]:
            encoded = _pad_rows([*tables], _get_table_size(tables)) / np.float32(255)
            texture = _upload_texels(np.concatenate([encoded, srgb_to_linear(encoded)]), "RGBA16")
            texture.filter_mode(True)
            return texture, tables  # keeping the tables keeps their ids valid

        bindings = {
            "channels": self._get(block_key, lambda: _build_block(channels, tables, cutters)),
            "pages": self._get(page_key, upload_pages) if bricks is None else upload_pages(),
            "color_tables": self._get(tuple(map(id, tables)), upload_tables)[0],
        }
        for index, channel in enumerate(channels):
            bindings |= {
                f"atlas_{index}": channel.atlas.voxels,
                f"cells_{index}": channel.atlas.cells,
            }
        return bindings

    def _get(self, key: Hashable, build: Callable[[], Any]) -> Any:
        if (value := self._current.get(key)) is None:
            if len(self._current) >= _MAX_CACHED_RESOURCES:  # a streamed frame has many page tables
                self._current.clear()
            value = self._current[key] = self._previous.get(key) or build()
        return value


def _get_color_table(channel: ChannelDraw) -> NDArray[np.uint8]:
    if channel.volume.label_colors is not None:
        return channel.volume.label_colors
    table = channel.item.style.colormap
    return get_colormap_table("gray") if table is None else table


def _get_table_size(tables: Sequence[NDArray[np.uint8]]) -> tuple[int, int]:
    """Interpolation reads one entry past the end. A power of two keeps coordinates exact."""
    return get_texture_size(1 << sum(map(len, tables)).bit_length())


def _pad_rows(arrays: Sequence[NDArray[Any]], size: tuple[int, int]) -> NDArray[np.float32]:
    """Return the rows of `arrays` as the RGBA texels of an array texture of `size`."""
    rows, texels = np.concatenate(arrays), np.zeros((*size[::-1], 4), np.float32)
    texels.reshape(-1, 4)[: len(rows), : rows.shape[1]] = rows
    return texels


def _upload_texels(texels: NDArray[Any], texel_format: str) -> Texture:
    get_gpu_context().upload_count += 1
    size = texels.shape[1], texels.shape[0]
    return textures.create_texture(size, texel_format, texels.astype(np.float32, copy=False))


def _build_block(
    channels: Sequence[ChannelDraw], tables: Sequence[NDArray[np.uint8]], cutters: Sequence[Cutter]
) -> Any:
    block = np.zeros((), _BLOCK_DTYPE)
    first_page = first_color = 0
    for row, channel, table in zip(block["data"], channels, tables, strict=False):
        item, level, atlas = channel.item, channel.level, channel.atlas
        is_label = channel.volume.label_colors is not None
        to_world = item.matrix @ level.matrix
        to_world[:3, :3] = snap_to_zero(to_world[:3, :3])
        row["rows"] = np.linalg.pinv(to_world, rcond=1e-30)[:3]
        is_nearest = is_label or channel.style.interpolation == "nearest"
        row["voxel_grid"] = np.subtract(level.shape, 1), 1 if is_nearest else _LINEAR_QUANTUM
        row["brick_grid"] = np.log2(atlas.grid.brick_shape), first_color
        row["page_grid"] = atlas.grid.counts, first_page
        row["slot_grid"]["sides"], row["atlas_grid"]["sides"] = (
            atlas.grid.slot_shape,
            atlas.layout.size,
        )
        row["table_grid"]["texel_size"] = np.divide((1, 0.5), _get_table_size(tables))
        cutter_mask = sum(1 << cutters.index(cutter) for cutter in {*item.cutters})
        row["drawing"] = is_label, channel.style.projection == "slice", cutter_mask, 0
        row["slice_plane"] = get_slice_plane(item, channel.volume, level)
        _pack_values(row, channel, is_label)
        first_page, first_color = first_page + atlas.grid.brick_count, first_color + len(table)
    return gpu.types.GPUUniformBuf(block.tobytes())


def _pack_values(row: Any, channel: ChannelDraw, is_label: bool) -> None:
    style, to_texel = channel.item.style, channel.atlas.encoding.to_texel
    low, high = map(to_texel, _LABEL_WINDOW if is_label else style.window)
    row["value_window"] = low, min(1 / (high - low), 1e37), 1 / style.gamma, style.opacity
    iso_level = channel.style.iso_level
    iso_texel = np.float32(
        (low + high) / 2 if is_label or iso_level is None else to_texel(iso_level)
    )
    medium = row["medium"]
    medium["iso_level"], medium["absorption"] = iso_texel, style.absorption
    if channel.style.projection == "volumetric":
        sides = np.linalg.norm(channel.item.matrix[:3, :3], axis=0) * np.ptp(
            channel.volume.bounds, axis=0
        )
        medium["density"], medium["empty_value"] = (
            style.opacity * OPTICAL_UNITS_PER_SIDE / sides.max(),
            low,
        )
    else:
        # Just below the level, by a difference that survives a GPU that flushes denormals.
        medium["empty_value"] = iso_texel - max(abs(float(iso_texel)) * 2e-7, 1e-37)
