"""The OpenGL calls that the `gpu` module lacks. On other backends they do nothing."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import gpu

_GL_TEXTURE_UPDATE_BARRIER_BIT, _GL_FRAMEBUFFER_BARRIER_BIT = 0x100, 0x400


def is_opengl() -> bool:
    return bool(gpu.platform.backend_type_get() == "OPENGL")


def issue_transfer_barrier() -> None:
    """Make earlier image stores visible to read-backs and framebuffers.

    After a dispatch, Blender orders only texture fetches and image accesses on OpenGL.
    """
    if is_opengl():
        barrier_bits = _GL_TEXTURE_UPDATE_BARRIER_BIT | _GL_FRAMEBUFFER_BARRIER_BIT
        load_function("glMemoryBarrier", ctypes.c_uint)(barrier_bits)


def flush_commands() -> None:
    """Start the queued commands. A driver may otherwise hold them until the next read-back."""
    if is_opengl():
        load_function("glFlush")()


def finish_commands() -> None:
    """Block until the queued commands have completed."""
    if is_opengl():
        load_function("glFinish")()


@cache
def load_function(
    name: str, *argument_types: type, returns: type | None = None
) -> Callable[..., Any]:
    """Return a function of the OpenGL library that Blender has loaded."""
    prototype = ctypes.CFUNCTYPE(returns, *argument_types)
    if sys.platform == "win32":
        library = ctypes.WinDLL("opengl32")
        if hasattr(library, name):  # `wglGetProcAddress` returns only functions after OpenGL 1.1
            return prototype((name, library))
        get_address = library.wglGetProcAddress
    else:
        get_address = ctypes.CDLL("libGL.so.1").glXGetProcAddress  # also valid in EGL contexts
    get_address.restype = ctypes.c_void_p
    return prototype(get_address(name.encode()))
