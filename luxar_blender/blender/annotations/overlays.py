"""A store's text and image overlays, positioned as in Luxar's viewer."""

import re
from weakref import WeakKeyDictionary

from ...render.device.textures import Texture
from ...render.inputs.regions import Size
from ...store.model.overlays import Overlay
from ...store.model.source import SceneSource
from .marks import Color
from .quads import WHITE, Quad, build_text_quad, create_image_texture
from .text_raster import CAP_HEIGHT, MONO, TextLine, get_bundled_font_path, wrap_line

_ANCHOR_FRACTIONS = {"left": 0.0, "top": 0.0, "right": 1.0, "bottom": 1.0}
_MAX_CHARACTERS, _MAX_LINES = 10_000, 100

_textures: WeakKeyDictionary[Overlay, Texture] = WeakKeyDictionary()


def build_overlay_quads(store: SceneSource, overlay: Overlay, size: Size) -> list[Quad]:
    if overlay.kind == "image":
        if overlay not in _textures:
            _textures[overlay] = create_image_texture(store.read_overlay_image(overlay))
        width, height, quads = _lay_out_image(_textures[overlay], overlay, size)
    else:
        width, height, quads = _lay_out_text(overlay, size)
    vertical, _, horizontal = overlay.anchor.partition("-")
    x = overlay.position[0] * size[0] - _ANCHOR_FRACTIONS.get(horizontal, 0.5) * width
    y = (1 - overlay.position[1]) * size[1] - (1 - _ANCHOR_FRACTIONS.get(vertical, 0.5)) * height
    opacity = min(max(overlay.opacity, 0), 1)
    return [
        quad.translate(round(x), round(y))._replace(
            color=(*quad.color[:3], quad.color[3] * opacity), blend=overlay.blend_mode
        )
        for quad in quads
    ]


def _lay_out_image(
    texture: Texture, overlay: Overlay, size: Size
) -> tuple[float, float, list[Quad]]:
    # Without a size, an image is drawn at 1:1 scale in an output of 1080 rows.
    width = overlay.width * size[0] if overlay.width else texture.width * size[1] / 1080
    height = overlay.height * size[1] if overlay.height else width * texture.height / texture.width
    return width, height, [Quad(0, 0, width, height, texture=texture)]


def _lay_out_text(overlay: Overlay, size: Size) -> tuple[float, float, list[Quad]]:
    font = get_bundled_font_path(MONO) if "mono" in overlay.font.lower() else ""
    # As on a web page, any run of white space is one space.
    text = " ".join(overlay.text[:_MAX_CHARACTERS].split())
    unwrapped = TextLine(text, min(max(overlay.font_size, 0.001), 2) * size[1], font)
    padding = overlay.padding * size[1] if overlay.background else 0
    text_width = overlay.width * size[0] - 2 * padding if overlay.width else unwrapped.width
    lines = wrap_line(unwrapped, text_width)[:_MAX_LINES] if overlay.width else [unwrapped]
    line_spacing = overlay.line_height * unwrapped.size
    width, height = text_width + 2 * padding, len(lines) * line_spacing + 2 * padding

    quads = []
    if overlay.background:
        quads.append(Quad(0, 0, width, height, parse_css_color(overlay.background, (0, 0, 0, 0))))
    align = {"center": 0.5, "right": 1.0}.get(overlay.text_align, 0.0)
    for row, line in enumerate(lines):
        baseline = height - padding - (row + 0.5) * line_spacing - CAP_HEIGHT * unwrapped.size / 2
        x = padding + align * (text_width - line.width)
        glyphs = build_text_quad(line, x, baseline, parse_css_color(overlay.color, WHITE))
        if overlay.stroke_color:
            shadow = glyphs._replace(color=parse_css_color(overlay.stroke_color, (0, 0, 0, 0)))
            stroke_offset = overlay.stroke_width * size[1]
            directions = (1, 0), (-1, 0), (0, 1), (0, -1)
            quads += [shadow.translate(stroke_offset * i, stroke_offset * j) for i, j in directions]
        quads.append(glyphs)
    return width, height, quads


def parse_css_color(text: str, fallback: Color) -> Color:
    """Parse a CSS colour. Return `fallback` if `text` is invalid."""
    from PIL import ImageColor

    text, alpha = text.strip().lower(), 1.0
    # Pillow's alpha ranges to 255, and it parses only the comma-separated form.
    if call := re.fullmatch(r"(rgb|hsl)a?\((.*)\)", text):
        arguments = re.split(r"[\s,/]+", call[2].strip())
        if len(arguments) == 4 and re.fullmatch(r"\d*\.?\d+%?", last := arguments.pop()):
            alpha = min(float(last.rstrip("%")) / (100 if "%" in last else 1), 1.0)
        text = f"{call[1]}({','.join(arguments)})"
    try:
        channels = ImageColor.getrgb("#0000" if text == "transparent" else text)
    except ValueError:
        return fallback
    red, green, blue, opacity = (min(channel / 255, 1.0) for channel in (*channels, 255)[:4])
    return red, green, blue, opacity * alpha
