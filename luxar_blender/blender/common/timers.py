"""Timers that are registered at most once."""

from collections.abc import Callable

import bpy

type Timer = Callable[[], float | None]
"""Returns the seconds until its next call, or None to stop. Blender compares it by identity."""


def start_timer(timer: Timer, delay_seconds: float, persistent: bool = False) -> None:
    """Register `timer` unless it is pending. A `persistent` one survives loading a file."""
    if not bpy.app.timers.is_registered(timer):
        bpy.app.timers.register(timer, first_interval=delay_seconds, persistent=persistent)


def cancel_timer(timer: Timer) -> None:
    if bpy.app.timers.is_registered(timer):
        bpy.app.timers.unregister(timer)
