"""GPU initialisation in background mode."""

import ctypes
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path

import bpy
import gpu

from ...core.filesystem import resolve_path
from ...errors import RenderError

NO_GPU_MESSAGE = (
    "no usable GPU driver: Blender needs OpenGL 4.3 through EGL, or Vulkan"
    " (for software rendering on Debian, install libegl1 and libgl1-mesa-dri)"
)


@cache
def start_gpu() -> None:
    """Create this thread's GPU context. If that crashes, print the cause and exit."""
    with _report_gpu_crash() if sys.platform == "linux" else nullcontext():
        try:
            gpu.init()
        except SystemError as error:
            raise RenderError(NO_GPU_MESSAGE) from error


def remove_session_directory() -> None:
    """Delete the temporary directory that Blender's shutdown would, before an immediate exit."""
    directory = Path(bpy.app.tempdir)
    # If Blender cannot create its own directory, `tempdir` is the shared parent.
    is_shared = resolve_path(directory) == resolve_path(Path(tempfile.gettempdir()))
    if re.fullmatch(r"blender_\w{6}", directory.name) and not is_shared:
        shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def _report_gpu_crash() -> Iterator[None]:
    """Turn SIGSEGV and SIGABRT into a message and exit status 1, and silence the driver's stderr.

    Blender continues with a null context if no driver provides one. Probing in a subprocess would
    double the start-up time, and Python's own signal handlers run too late.
    """
    handler_type = ctypes.CFUNCTYPE(None, ctypes.c_int)
    set_signal_handler = ctypes.CDLL(None).signal
    set_signal_handler.argtypes = (ctypes.c_int, ctypes.c_void_p)
    set_signal_handler.restype = ctypes.c_void_p
    stderr = os.dup(2)

    @handler_type
    def handle_signal(_signal_number: int) -> None:
        os.write(stderr, f"error: {NO_GPU_MESSAGE}\n".encode())
        remove_session_directory()
        os._exit(1)

    crash_signals = signal.SIGSEGV, signal.SIGABRT
    previous_handlers = {code: set_signal_handler(code, handle_signal) for code in crash_signals}
    try:
        with open(os.devnull, "wb") as null_file:  # noqa: PTH123
            os.dup2(null_file.fileno(), 2)
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            set_signal_handler(signal_number, handler)
        os.dup2(stderr, 2)
        os.close(stderr)
