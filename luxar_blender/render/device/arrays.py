"""Textures used as one-dimensional arrays, as shaders/sort/array.glsl reads them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import RenderError
from . import commands, textures
from .device_state import get_device_state
from .programs import Program, get_program
from .textures import Texture

ROW_LENGTH = 1 << 14
MAX_TEXEL_COUNT = ROW_LENGTH * ROW_LENGTH
_INTERLEAVED_ROWS = 4
"""Of a scratch array; see `to_scratch_texel`."""
_GROUPS_PER_ROW = 32768
_STAGING_BYTES = 1 << 25


def get_texture_size(texel_count: int) -> tuple[int, int]:
    """Return the width and height of an array texture with `texel_count` texels."""
    if texel_count > MAX_TEXEL_COUNT:
        raise RenderError(
            f"{texel_count:,} texels exceed the array texture limit of {MAX_TEXEL_COUNT:,}"
        )
    return max(1, min(texel_count, ROW_LENGTH)), max(1, -(-texel_count // ROW_LENGTH))


def _get_staging_buffer() -> NDArray[np.uint8]:
    state = get_device_state()
    if state.staging_buffer is None:
        state.staging_buffer = np.empty(_STAGING_BYTES, np.uint8)
    return state.staging_buffer


def get_staging_array(texel_count: int, channels: int, dtype: str = "f4") -> NDArray[Any]:
    """Return `texel_count` texels, padded to whole rows. The next call reuses the memory."""
    width, height = get_texture_size(texel_count)
    size = width * height * channels * np.dtype(dtype).itemsize
    # Page faults on newly allocated memory cost more than filling it.
    buffer = _get_staging_buffer()[:size] if size <= _STAGING_BYTES else np.empty(size, np.uint8)
    return buffer.view(dtype).reshape(-1, channels)


def upload_array(texels: NDArray[Any], bits: int = 32) -> Texture:
    """Upload a staging array of floats. The caller must verify the texture's allocation."""
    channels = "RGBA"[: texels.shape[1]]
    return textures.create_unverified(get_texture_size(len(texels)), f"{channels}{bits}F", texels)


def get_scratch_array(
    name: str, texel_count: int, texel_format: str, zeroed: bool = False
) -> Texture:
    """Return a scratch array shared by all rasterizers. `zeroed` clears it only on allocation."""
    scratch_arrays = get_device_state().scratch_arrays
    texture = scratch_arrays.get(name)
    if texture is None or texture.width * texture.height < texel_count:
        scratch_arrays.pop(name, None)
        commands.get_cached_commands().clear()
        del texture  # frees the old one first
        texture = scratch_arrays[name] = create_scratch_array(texel_count, texel_format, zeroed)
    return texture


def create_scratch_array(texel_count: int, texel_format: str, zeroed: bool = False) -> Texture:
    """Return a new array that shaders index with `to_scratch_texel`."""
    get_texture_size(texel_count)  # checks the limit
    width, height = get_texture_size(-(-texel_count // _INTERLEAVED_ROWS))
    texture = textures.create_texture((width, height * _INTERLEAVED_ROWS), texel_format)
    if zeroed:
        fill_texture(texture)
    return texture


def read_scratch_array(texture: Texture) -> NDArray[np.uint32]:
    """Wait for an R32UI scratch array, and return its values in index order."""
    words = textures.read_texture(texture, "u4").reshape(-1, _INTERLEAVED_ROWS, texture.width)
    return words.swapaxes(1, 2).ravel()


def fill_texture(
    texture: Texture, value: tuple[float, ...] = (0, 0, 0, 0), source: Texture = None
) -> None:
    """Set every texel to `value` or, for an R32F texture, to the texel of `source`."""
    name = {"RGBA32F": "color", "R32F": "depths", "R32UI": "words"}[texture.format]
    defines = {"COLOR": name == "color", "DEPTH": name == "depths", "WORDS": name == "words"}
    shader = get_program("scene/fill.glsl", **defines, COPY=source is not None)
    shader.run(texture.width, texture.height, **{name: texture}, value=value, source=source)


def release_scratch() -> None:
    """Free the scratch arrays; the next frame reallocates them."""
    state = get_device_state()
    state.scratch_arrays, state.staging_buffer = {}, None
    commands.get_cached_commands().clear()


def dispatch_1d(program: Program, invocation_count: int, /, **values: Any) -> None:
    """Dispatch a one-dimensional shader, which must index workgroups with `get_group_index`."""
    row_length = _GROUPS_PER_ROW * program.workgroup[0]
    size = min(invocation_count, row_length), -(-invocation_count // row_length)
    commands.submit_dispatch(program, size, values)
