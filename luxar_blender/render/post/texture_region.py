"""Helpers for the textures that passes exchange."""

from typing import NamedTuple

from ..device.textures import Texture, TexturePool
from ..inputs.frame import Region
from ..inputs.regions import Size


class TextureRegion(NamedTuple):
    """A texture that holds part of an image."""

    texture: Texture
    region: Region
    """Its region in the full image. A draft's texture has a lower resolution than this."""
    solids: Texture | None = None
    """For an HDR image: a layer of the same size that is added after tone mapping."""


def enable_bilinear(texture: Texture) -> Texture:
    """Enable bilinear filtering on `texture`, and return it."""
    texture.filter_mode(True)
    return texture


def get_texture_dimensions(texture: Texture) -> Size:
    return texture.width, texture.height


def count_dispatch_rows(texture: Texture, stride: int) -> int:
    """Return how many rows of invocations cover `texture`, for shaders with `COLUMN_BASE`."""
    return -(-texture.height // (4 * stride)) * stride


def get_ping_pong_target(texture_pool: TexturePool, source: Texture) -> Texture:
    """Return the texture of a ping-pong pair that is not `source`."""
    first = texture_pool.get("ping", get_texture_dimensions(source))
    return texture_pool.get("pong", get_texture_dimensions(source)) if first is source else first
