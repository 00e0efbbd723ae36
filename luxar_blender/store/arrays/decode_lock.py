"""A lock that lets one reader thread decode while the others wait for network I/O.

Concurrent short numpy calls would hand over the GIL at every call, which doubles the CPU time and
starves the render thread.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_owner_thread_id: int | None = None


def _acquire_lock() -> None:
    global _owner_thread_id
    _lock.acquire()
    _owner_thread_id = threading.get_ident()


def _release_lock() -> None:
    global _owner_thread_id
    _owner_thread_id = None
    _lock.release()


@contextmanager
def hold_decode_lock() -> Iterator[None]:
    """Hold the lock. The body may block only inside `release_decode_lock`."""
    _acquire_lock()
    try:
        yield
    finally:
        _release_lock()


@contextmanager
def release_decode_lock() -> Iterator[None]:
    """Release the lock if the current thread owns it, and reacquire it on exit."""
    if is_owner := _owner_thread_id == threading.get_ident():
        _release_lock()
    try:
        yield
    finally:
        if is_owner:
            _acquire_lock()
