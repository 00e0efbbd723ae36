"""Rejects calls from a thread or process in which Blender would crash or hang."""

import os
import sys
import threading

from .errors import LuxarError

_owner_pid: int | None = None
"""The process that first used Blender through this package."""


def check_caller(allow_render_thread: bool = False) -> None:
    """Raise LuxarError unless this is the main thread of the process that started Blender.

    With `allow_render_thread`, handlers that Blender calls on a render's thread pass too.
    """
    global _owner_pid
    if _owner_pid not in (None, os.getpid()):
        raise LuxarError(
            "Blender cannot be used in a process forked after its first use; start processes "
            "with multiprocessing.get_context('spawn') and open the store in each"
        )
    thread = threading.current_thread()
    if thread is threading.main_thread():
        _owner_pid = os.getpid()
    elif not (allow_render_thread and _is_render_thread(thread)):
        raise LuxarError(
            f"Blender can be used only on the main thread, not on {thread.name!r}; call it from "
            "there, or use processes from multiprocessing.get_context('spawn')"
        )


def _is_render_thread(thread: threading.Thread) -> bool:
    bpy = sys.modules.get("bpy")
    is_foreign = thread.name.startswith("Dummy-")  # not started by Python
    return bool(bpy and is_foreign and bpy.app.is_job_running("RENDER"))
