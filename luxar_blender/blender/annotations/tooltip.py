"""The tooltip that the Inspect tool shows beside the pointer."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...render.inputs.regions import Size
from .quads import WHITE, Quad, build_text_quad, create_image_texture
from .text_raster import TextLine, truncate_line, wrap_line

_BACKDROP_COLOR, _LABEL_COLOR = (0.09, 0.09, 0.09, 0.96), (0.65, 0.65, 0.65, 1.0)
# In font sizes.
_MAX_WIDTH, _LINE_SPACING, _PADDING, _IMAGE_SIDE = 26, 1.45, 0.8, 12
_MAX_TITLE_LINES = 6


def build_tooltip_quads(
    title: str,
    rows: Sequence[tuple[str, str]],
    image: NDArray[np.float32] | None,
    pointer: tuple[int, int],
    size: Size,
    em: float,
) -> list[Quad]:
    """Lay out `title`, `image` and a two-column table of `rows`, within a region of `size`."""
    max_width, line_spacing, padding = _MAX_WIDTH * em, _LINE_SPACING * em, _PADDING * em
    titles = [
        truncate_line(line, max_width)
        for paragraph in title[:1000].splitlines()
        for line in wrap_line(TextLine(paragraph, 1.1 * em), max_width)
    ][:_MAX_TITLE_LINES]
    names = [truncate_line(TextLine(name, em), max_width / 3) for name, _ in rows]
    texts = [truncate_line(TextLine(text, em), 2 * max_width / 3) for _, text in rows]
    label_width = max(line.width for line in names)
    width = max(label_width + em + max(line.width for line in texts), *(t.width for t in titles), 0)

    quads, y = [], 0.0
    for line in titles:
        y -= line_spacing
        quads.append(build_text_quad(line, 0, y + 0.35 * em, WHITE))
    if image is not None:
        image_width, image_height = (
            np.array(image.shape[1::-1]) * _IMAGE_SIDE * em / max(image.shape[:2])
        )
        y, width = y - image_height - 0.3 * em, max(width, image_width)
        quads.append(Quad(0, y, image_width, image_height, texture=create_image_texture(image)))
    for name, text in zip(names, texts, strict=True):
        y -= line_spacing
        quads.append(build_text_quad(name, label_width - name.width, y + 0.35 * em, _LABEL_COLOR))
        quads.append(build_text_quad(text, label_width + em, y + 0.35 * em, WHITE))
    backdrop = Quad(-padding, y - padding / 2, width + 2 * padding, padding - y, _BACKDROP_COLOR)

    # Below and right of the pointer, unless that leaves the region.
    left, top = pointer[0] + 2.2 * em, pointer[1] - 1.6 * em
    if left + width + padding > size[0]:
        left = pointer[0] - 2.2 * em - width
    top = max(top, padding - y)
    return [quad.translate(round(left), round(top)) for quad in (backdrop, *quads)]
