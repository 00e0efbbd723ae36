"""The progress of downloads of whole files, for the status bar or, without a window, stderr."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic

import bpy

PRINT_INTERVAL_SECONDS = 2.0


@dataclass
class Download:
    total_bytes: int | None
    received_bytes: int = 0
    is_cancelled: bool = False

    @property
    def fraction(self) -> float:
        return min(self.received_bytes / self.total_bytes, 1.0) if self.total_bytes else 0.0

    def format_progress(self) -> str:
        total = f" of {self.total_bytes / 1e6:,.0f}" if self.total_bytes else ""
        return f"{self.received_bytes / 1e6:,.0f}{total} MB"


downloads_by_thread: dict[int, Download] = {}


@contextmanager
def track_download(name: str, total_bytes: int | None) -> Iterator[Callable[[int], None]]:
    """Implement `NetworkConfig.track_download`."""
    download = downloads_by_thread[threading.get_ident()] = Download(total_bytes)
    last_print_time = monotonic()

    def report_progress(received_bytes: int) -> None:
        nonlocal last_print_time
        if download.is_cancelled:
            raise CancelledError
        download.received_bytes = received_bytes
        if bpy.app.background and monotonic() - last_print_time >= PRINT_INTERVAL_SECONDS:
            last_print_time = monotonic()
            print(f"downloading {name!r}: {download.format_progress()}", file=sys.stderr)

    try:
        yield report_progress
    finally:
        del downloads_by_thread[threading.get_ident()]
