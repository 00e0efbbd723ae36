"""Tests whether arbitrary 32-bit words reach a shader unchanged through a float texture.

OpenGL and Vulkan allow a driver to replace NaNs and flush denormals there, as Metal does.
"""

import gpu
import numpy as np

from . import arrays, recycling, textures
from .device_state import cache_on_device
from .programs import get_program

_PROBE_WORDS = np.array([1, 0x807FFFFF, 0x80000000, 0x7F800001, 0x7FC12345, 0xFFFFFFFF], "u4")
"""Denormals, negative zero, and signalling and quiet NaNs."""


@cache_on_device
def alters_float_bits() -> bool:
    """Return whether a `WordArray` may differ from the words that were uploaded."""
    if gpu.platform.backend_type_get() == "METAL":
        return True
    # Small and large arrays are uploaded by different calls.
    return not all(map(_preserves_words, (1, recycling.MIN_RECYCLED_ROWS)))


def _preserves_words(row_count: int) -> bool:
    words = np.zeros((row_count * arrays.ROW_LENGTH, 1), "u4")
    words[: len(_PROBE_WORDS), 0] = _PROBE_WORDS
    source = recycling.WordArray(words.view("f4"))
    recycling.verify_allocation([source])
    target = textures.create_texture((len(_PROBE_WORDS), 1), "R32UI")
    get_program("copy_float_bits.glsl").run(target.width, source=source.texture, target=target)
    return np.array_equal(textures.read_texture(target, "u4").ravel(), _PROBE_WORDS)
