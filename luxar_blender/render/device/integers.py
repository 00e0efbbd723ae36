"""Integers in float textures, as shaders/lib/integers.glsl encodes and decodes them.

Blender uploads only floats, and a GPU may replace a NaN or flush a denormal at any access. Each
32-bit word therefore travels as a normal float: its bit 30 is replaced by the inverse of bit 29,
which keeps the exponent within 64 to 191. The replaced bits move to the top four bits of the
texel's last word, so a texel of one, two or four words carries 28, 60 or 124 bits.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LAST_WORD_LIMIT = 1 << 28
"""The last word of each texel must be less than this."""
_BIT_29, _BIT_30 = np.uint32(1 << 29), np.uint32(1 << 30)
_SAVED_BITS = np.uint32(1 << 28 | 1 << 29 | 1 << 31)
"""The bits of a texel's last word that hold bit 30 of its first, second and third word."""
_GATHER_FACTOR = np.uint32(1 << 28 | 1 << 21 | 1 << 15)
"""Multiplying by this moves bits 0, 8 and 16 to `_SAVED_BITS`."""
_BLOCK_BYTES = 1 << 18
"""Small enough that a block stays in the CPU cache through all of its passes."""


def encode_integers(texels: NDArray[Any]) -> NDArray[np.float32]:
    """Encode contiguous rows of 4, 8 or 16 bytes in place, and return them viewed as floats."""
    words = texels.view("u4")
    block_rows = _BLOCK_BYTES // (4 * words.shape[1])
    scratch = np.empty_like(words[:block_rows])
    for first in range(0, len(words), block_rows):
        block = words[first : first + block_rows]
        _encode_block(block, scratch[: len(block)])
    return words.view("f4")


def _encode_block(words: NDArray[np.uint32], scratch: NDArray[np.uint32]) -> None:
    if words.max() < LAST_WORD_LIMIT:  # no bits to save, as with indices and RGB bytes
        encode_index(words)
        return
    last_words = words[:, -1].copy()
    if last_words.max() >= LAST_WORD_LIMIT:
        raise ValueError(f"the last word of a texel must be below 2^28, not {last_words.max()}")
    # One byte for each word's bit 30, so one integer for each texel.
    flags = np.bitwise_and(words, _BIT_30, out=scratch).astype(bool).view(f"u{words.shape[1]}")
    last_words |= flags.ravel() * _GATHER_FACTOR & _SAVED_BITS
    words[:, -1] = last_words
    words |= _BIT_30
    np.bitwise_and(words, _BIT_29, out=scratch)
    scratch += scratch
    words ^= scratch


def encode_index(words: NDArray[np.uint32]) -> NDArray[np.float32]:
    """Encode words that are known to be below `LAST_WORD_LIMIT`, in place and in one pass."""
    words |= _BIT_30
    return words.view("f4")


def decode_index(values: NDArray[np.float32]) -> NDArray[np.uint32]:
    """Return the integers that a shader's `encode_index` wrote as `values`."""
    return values.view("u4") & np.uint32(LAST_WORD_LIMIT - 1)
