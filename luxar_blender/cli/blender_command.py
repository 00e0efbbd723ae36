"""`blender --command luxar ARGS`."""

import signal
from typing import Any

import bpy

from . import run
from .console import configure_console

_handles: list[Any] = []


def _run_command(argv: list[str]) -> int:
    # Blender's own handler only sets a flag for its render loop.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    configure_console()
    return run(argv, "blender --command luxar")


def register() -> None:
    _handles.append(bpy.utils.register_cli_command("luxar", _run_command))


def unregister() -> None:
    bpy.utils.unregister_cli_command(_handles.pop())
