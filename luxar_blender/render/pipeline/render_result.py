"""The renderer's result, with readback to arrays and blitting to the viewport."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import gpu
import numpy as np
from numpy.typing import NDArray

from ..device import textures
from ..device.device_state import cache_on_device
from ..device.layouts import pack_vector
from ..device.programs import get_program, reset_texture_bindings
from ..device.textures import Texture, TexturePool
from ..inputs.frame import Matrix, Region
from ..post.texture_region import enable_bilinear
from ..raster.target import create_indexed_batch


class RenderResult(ABC):
    """A rendered image, valid until its renderer renders again. Arrays are (rows, columns, 4)."""

    window: Region
    """The region of the view's image that it covers."""

    @property
    @abstractmethod
    def display(self) -> Texture:
        """Tone-mapped and sRGB-encoded, as it looks over black; alpha is coverage."""

    @property
    @abstractmethod
    def hdr(self) -> Texture:
        """Linear, premultiplied HDR colour before exposure."""

    @abstractmethod
    def iter_tiles(self) -> Iterator["ResidentResult"]:
        """Yield the output tiles, each resident in turn. Only a `TiledResult` has several."""

    def wait_for_gpu(self) -> None:
        """Block until the GPU has finished the image."""
        for tile in self.iter_tiles():
            textures.wait_for(tile.display)

    def read_uint8(self) -> NDArray[np.uint8]:
        """Return the pixels of an 8-bit file: top row first, and not premultiplied."""
        return self._assemble_tiles(lambda tile: tile.read_packed(8), top_first=True)

    def read_uint16(self) -> NDArray[np.uint16]:
        """Return the pixels of a 16-bit file: top row first, and not premultiplied."""
        return self._assemble_tiles(lambda tile: tile.read_packed(16), top_first=True)

    def read_display(self) -> NDArray[np.float32]:
        """Return `display`, bottom row first."""
        return self._assemble_tiles(lambda tile: textures.read_texture(tile.display))

    def read_hdr(self) -> NDArray[np.float32]:
        """Return `hdr`, bottom row first."""
        return self._assemble_tiles(lambda tile: textures.read_texture(tile.hdr))

    def read_linear(self, *, layer: bool = False) -> NDArray[np.float32]:
        """Return linear pixels for Blender's render result, bottom row first.

        Saved by Blender, they give the same file as `read_uint8`. With `layer`, for the
        compositor's Alpha Over, emission has no alpha and so adds to the background.
        """
        return self._assemble_tiles(
            lambda tile: textures.read_texture(tile.decode_to_linear(layer))
        )

    def blit(self, *, overlay: bool = False, to_working_space: Matrix | None = None) -> None:
        """Blend the image over the viewport, from `view_draw` or, with `overlay`, a draw handler.

        `to_working_space` is the 3 x 3 matrix from linear Rec. 709 to Blender's scene-linear space.
        """
        color_matrix = np.eye(4)
        if to_working_space is not None:
            color_matrix[:3, :3] = to_working_space
        reset_texture_bindings()
        blit = get_program("post/blit.glsl", OVERLAY=overlay)
        left, bottom, width, height = self.window
        for tile in self.iter_tiles():
            x, y, columns, rows = tile.window
            x, y = x - left, y - bottom
            blend, depth_test = gpu.state.blend_get(), gpu.state.depth_test_get()
            gpu.state.blend_set("ALPHA_PREMULT")
            gpu.state.depth_test_set("NONE")
            blit.bind(
                source=enable_bilinear(tile.display),
                color_matrix=color_matrix.T.ravel().tolist(),
                viewport_bounds=pack_vector(
                    "viewport_bounds",
                    low=(x / width, y / height),
                    high=((x + columns) / width, (y + rows) / height),
                ),
            )
            create_indexed_batch(_get_quad_indices()).draw(blit.shader)
            gpu.state.blend_set(blend)
            gpu.state.depth_test_set(depth_test)

    def _assemble_tiles(
        self, read: Callable[["ResidentResult"], NDArray[Any]], *, top_first: bool = False
    ) -> NDArray[Any]:
        left, bottom, width, height = self.window
        image = None
        for tile in self.iter_tiles():
            pixels = read(tile)
            if tile.window == self.window:
                return pixels
            if image is None:
                image = np.empty((height, width, 4), pixels.dtype)
            x, y, columns, rows = tile.window
            row = bottom + height - y - rows if top_first else y - bottom
            image[row : row + rows, x - left : x - left + columns] = pixels
        assert image is not None
        return image


class ResidentResult(RenderResult):
    """A result that is entirely resident on the GPU."""

    def __init__(
        self,
        window: Region,
        display: Texture,
        hdr: Callable[[], Texture],
        texture_pool: TexturePool,
    ) -> None:
        self.window, self.texture_pool = window, texture_pool
        self._display, self._make_hdr = display, hdr

    @property
    def display(self) -> Texture:
        return self._display

    @cached_property
    def hdr(self) -> Texture:
        return self._make_hdr()

    def iter_tiles(self) -> Iterator["ResidentResult"]:
        yield self

    def with_display(self, display: Texture) -> "ResidentResult":
        """Return a result with another `display` texture and the same window and HDR image."""
        return ResidentResult(self.window, display, self._make_hdr, self.texture_pool)

    def read_packed(self, bits: int) -> NDArray[Any]:
        # Blender reads 32-bit integers without converting them, which is fastest by far.
        width, height = self.window[2:]
        words = self.texture_pool.get("words", (width * bits // 8, height), "R32UI")
        export = get_program("post/export.glsl", PACKED=True, BITS=bits)
        export.run(width, height, source=self.display, words=words)
        return textures.read_texture(words, f"u{bits // 8}").reshape(height, width, 4)

    def decode_to_linear(self, layer: bool) -> Texture:
        """Return the texture that `read_linear` reads back."""
        floats = self.texture_pool.get("floats", self.window[2:])
        export = get_program("post/export.glsl", PACKED=False, LINEAR=True, LAYER=layer)
        export.run(*self.window[2:], source=self.display, floats=floats)
        return floats


class TiledResult(RenderResult):
    """A result too large for the GPU. Each read renders it again, so combine reads per tile."""

    def __init__(
        self,
        window: Region,
        tile_regions: Sequence[Region],
        draw: Callable[[Region], ResidentResult],
    ) -> None:
        self.window, self._tile_regions, self._draw = window, tile_regions, draw

    @property
    def display(self) -> Texture:
        raise TypeError("a TiledResult has no single texture: use iter_tiles()")

    hdr = display

    def iter_tiles(self) -> Iterator[ResidentResult]:
        return map(self._draw, self._tile_regions)


@cache_on_device
def _get_quad_indices() -> Any:
    return gpu.types.GPUIndexBuf(type="TRIS", seq=((0, 1, 2), (2, 1, 3)))
