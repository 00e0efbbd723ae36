"""Image files inside a store: textures, overlays and labels."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core import limits
from ...core.attributes import format_value
from ...errors import StoreError


@contextmanager
def open_image(content: bytes, error_context: str) -> Iterator[Any]:
    """Yield a PNG, JPEG or WebP file as a Pillow image. Decoding errors become StoreError."""
    from PIL import Image, UnidentifiedImageError

    try:
        with Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "WEBP")) as image:
            limits.check_limit(
                max(image.size), limits.MAX_IMAGE_SIDE, "pixels on a side", error_context
            )
            yield image
    except UnidentifiedImageError:
        raise StoreError(f"{error_context}: is not a PNG, JPEG or WebP image") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise StoreError(
            f"{error_context}: cannot decode the image: {format_value(str(error))}"
        ) from error


def decode_image(content: bytes, error_context: str) -> NDArray[np.float32]:
    """Return an image file as (H, W, 4) straight RGBA from 0 to 1, top row first."""
    with open_image(content, error_context) as image:
        if image.mode == "I;16":  # converting would clip it
            grey = np.asarray(image) / np.float32(65535)
            return np.dstack([grey, grey, grey, np.ones_like(grey)])
        return np.asarray(image.convert("RGBA")) / np.float32(255)
