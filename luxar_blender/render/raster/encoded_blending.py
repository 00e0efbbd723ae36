"""Blending of sRGB-encoded colours, for which splat captures are trained."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..device.programs import get_program
from .target import RenderTarget


@contextmanager
def encode_target(target: RenderTarget) -> Iterator[None]:
    """Keep the colour attachment sRGB-encoded within the block."""
    shader, color = get_program("scene/convert_target.glsl"), target.attachments.color
    shader.run(*target.size, color_target=color, is_encoding=1)
    yield
    shader.run(*target.size, color_target=color, is_encoding=0)
