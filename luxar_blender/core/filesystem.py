"""File operations whose rules differ on Windows. Imports only the standard library."""

import ntpath
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

IS_WINDOWS = sys.platform == "win32"
ILLEGAL_ON_WINDOWS = re.compile(r'[<>:"|?*\x00-\x1f]')
"""Matches a character that no file name may contain, except for the path separators."""

SHARING_TIMEOUT_SECONDS = 3.0
_RETRY_SECONDS = 0.005


def extend_path[T: (str, Path)](path: T) -> T:
    """Return `path` in the form that Windows accepts beyond 259 characters; elsewhere unchanged.

    Without the prefix, a longer path raises FileNotFoundError although the file exists.
    """
    if not IS_WINDOWS:
        return path
    text = ntpath.abspath(path)  # Windows does not normalize a path that has the prefix
    if not text.startswith(("\\\\?\\", "\\\\.\\")):
        text = f"\\\\?\\UNC{text[1:]}" if text.startswith("\\\\") else f"\\\\?\\{text}"
    return type(path)(text)


def resolve_path(path: Path) -> Path:
    """Return `path.resolve()`, or the absolute path where a Windows driver cannot resolve it."""
    try:
        return path.resolve()
    except OSError:
        return path.absolute()


def is_reserved_name(name: str) -> bool:
    """Return whether this system forbids the file name, such as `a?.png` or `con.png`."""
    return IS_WINDOWS and ntpath.isreserved(f"./{name}")  # alone, `a:b` would have a drive


def make_valid_name(name: str) -> str:
    """Return `name` with underscores where this system would reject it as a file name."""
    if not IS_WINDOWS:
        return name
    name = re.sub(r"[. ]$", "_", ILLEGAL_ON_WINDOWS.sub("_", name))
    return f"_{name}" if is_reserved_name(name) else name


def retry_while_in_use[T, **P](operation: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `operation`. On Windows, repeat it while another process has the file open.

    Virus scanners, indexers and thumbnail providers open each new file briefly. The resulting
    sharing violation cannot be distinguished from a missing permission.
    """
    deadline = time.monotonic() + SHARING_TIMEOUT_SECONDS
    while IS_WINDOWS and time.monotonic() < deadline:
        with suppress(PermissionError):
            return operation(*args, **kwargs)
        time.sleep(_RETRY_SECONDS)
    return operation(*args, **kwargs)


def replace_file(source: Path, target: Path) -> None:
    retry_while_in_use(extend_path(source).replace, extend_path(target))


def remove_file(path: Path) -> None:
    """Delete a file if it exists."""
    retry_while_in_use(extend_path(path).unlink, missing_ok=True)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a new directory and then delete it. A failure to delete it is not an error."""
    directory = Path(tempfile.mkdtemp(prefix="luxar-"))
    try:
        yield directory
    finally:
        with suppress(OSError):
            retry_while_in_use(shutil.rmtree, directory)
