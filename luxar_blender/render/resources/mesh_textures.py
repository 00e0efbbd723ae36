"""Mesh textures, in the layout that shaders/scene/lib/texture.glsl reads.

A batch binds one texel array. Many small images are therefore concatenated into a texture atlas,
so that their meshes can share a batch.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from ...core import srgb
from ...core.geometry import Texture as Image
from ..device import arrays, textures
from ..device.programs import get_program
from ..device.textures import Texture
from . import packing, uploads
from .gpu_context import get_gpu_context

IN_ATLAS = 1
_MIN_ATLAS_IMAGES = 3
_MAX_ATLAS_IMAGE_TEXELS = 1 << 21
_ATLAS_CAPACITY = 1 << 25
"""In texels. Each image is also resident separately, so rebuilding the atlas needs no upload."""


@dataclass(eq=False)
class UploadedImage:
    image: Image
    texels: Texture


def _get_mip_sizes(image: Image) -> list[tuple[int, int]]:
    """Return the height and width of each mip level of `image`."""
    height, width = image.pixels.shape[:2]
    count = 1 if image.nearest else max(height, width).bit_length()
    return [(max(height >> level, 1), max(width >> level, 1)) for level in range(count)]


def _count_texels(image: Image) -> int:
    return sum(height * width for height, width in _get_mip_sizes(image))


def _resample(pixels: NDArray[np.float32], count: int, axis: int) -> NDArray[np.float32]:
    """Resample `axis` to `count` pixels with the linear filter of OpenGL's mipmap generation."""
    centres = (np.arange(count) + 0.5) * pixels.shape[axis] / count - 0.5
    low = centres.astype(int)
    weight = (centres - low).astype("f4").reshape(-1, *[1] * (2 - axis))
    return pixels.take(low, axis) * (1 - weight) + pixels.take(low + 1, axis, mode="clip") * weight


def _upload_image(image: Image) -> UploadedImage:
    """Upload the concatenated mip levels of `image`, in linear colour."""
    levels = [image.pixels.astype("f4")]
    if image.srgb:
        levels[0][..., :3] = srgb.srgb_to_linear(levels[0][..., :3])
    for height, width in _get_mip_sizes(image)[1:]:
        levels.append(_resample(_resample(levels[-1], height, 0), width, 1))
    texels, _ = packing.interleave_columns([[level.reshape(-1, 4)] for level in levels])
    return UploadedImage(image, uploads.upload_stream(texels, 16))


def _ensure_image_uploaded(image: Image, upload: uploads.GeometryUpload) -> Texture:
    uploaded_images = get_gpu_context().uploaded_images
    if (uploaded_image := uploaded_images.get(id(image))) is None:
        uploaded_image = uploaded_images[id(image)] = _upload_image(image)
    upload.mesh_cache["image"] = uploaded_image  # the only strong reference
    return uploaded_image.texels


def _pack_atlas(images: list[Image]) -> dict[Image, int]:
    """Return the texel offset of each image that goes into the atlas."""
    lengths = {
        image: length
        for image in images
        if (length := _count_texels(image)) <= _MAX_ATLAS_IMAGE_TEXELS
    }
    ends = zip(lengths, accumulate(lengths.values()), strict=True)
    offsets = {image: end - lengths[image] for image, end in ends if end <= _ATLAS_CAPACITY}
    return offsets if len(offsets) >= _MIN_ATLAS_IMAGES else {}


class MeshTextures:
    """The textures of one draw table, by item index."""

    def __init__(
        self,
        images: dict[int, Image],
        item_uploads: list[uploads.GeometryUpload],
        previous: "MeshTextures | None",
    ) -> None:
        self._textures = {
            item_index: _ensure_image_uploaded(image, item_uploads[item_index])
            for item_index, image in images.items()
        }
        sources = dict(zip(images.values(), self._textures.values(), strict=True))
        self._atlas_offsets: dict[Image, int] = _pack_atlas([*sources])
        is_reusable = previous and previous._atlas_offsets == self._atlas_offsets
        self._atlas: Texture | None = (
            previous._atlas if previous and is_reusable else self._build_atlas(sources)
        )

        array_ids = {image: IN_ATLAS + 1 + index for index, image in enumerate(sources)}
        self.array_ids = np.zeros(len(item_uploads), int)
        """Per item: 0 if untextured, `IN_ATLAS`, or a greater id that is unique to its image."""
        self.layouts = np.zeros((len(item_uploads), 4), "i4")
        """The `texture_layout` field of each `Node`."""
        for item_index, image in images.items():
            self.array_ids[item_index] = (
                IN_ATLAS if image in self._atlas_offsets else array_ids[image]
            )
            (height, width), (repeat_u, repeat_v) = image.pixels.shape[:2], image.repeat
            levels = 0 if image.nearest else len(_get_mip_sizes(image))
            packed = height << 7 | levels << 2 | repeat_v << 1 | repeat_u
            self.layouts[item_index, :3] = self._atlas_offsets.get(image, 0), width, packed

    def _build_atlas(self, sources: dict[Image, Texture]) -> Texture | None:
        if not self._atlas_offsets:
            return None
        atlas = textures.create_texture(
            arrays.get_texture_size(sum(map(_count_texels, self._atlas_offsets))), "RGBA16F"
        )
        for image, start in self._atlas_offsets.items():
            span = start, _count_texels(image)
            shader = get_program("scene/atlas_copy.glsl")
            arrays.dispatch_1d(shader, span[1], source=sources[image], atlas=atlas, span=span)
        return atlas

    def get_texel_array(self, item_index: int) -> Texture | None:
        """Return the texel array that contains an item's image."""
        return (
            self._atlas
            if self.array_ids[item_index] == IN_ATLAS
            else self._textures.get(item_index)
        )
