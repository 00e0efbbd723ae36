"""Console output and termination signals for the commands."""

import errno
import io
import signal
import sys
from contextlib import suppress

from ..core import filesystem


def configure_console() -> None:
    """Treat termination requests like Ctrl-C, and make every file name printable."""
    # Schedulers stop a job with these signals, which would otherwise skip all cleanup.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # On Windows, redirected output would use a legacy code page instead of UTF-8.
            stream.reconfigure(encoding=sys.getfilesystemencoding(), errors=stream.errors)


def is_closed_pipe_error(error: Exception) -> bool:
    """Return whether `error` means that the reader of stdout has closed its pipe."""
    if filesystem.IS_WINDOWS and isinstance(error, OSError) and error.errno == errno.EINVAL:
        try:  # Windows reports a closed pipe as EINVAL, which has other causes too
            print(flush=True)
        except OSError:
            return True
    return isinstance(error, BrokenPipeError)


def close_output() -> None:
    """Close stdout, so that the interpreter does not repeat a failed flush at exit."""
    with suppress(OSError):
        sys.stdout.close()


def escape_unprintable(text: object) -> str:
    """Return `text` on one line, with control and other non-printable characters escaped."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def print_warning(message: object) -> None:
    print(f"warning: {escape_unprintable(message)}", file=sys.stderr, flush=True)


def report_error(cause: object) -> int:
    """Print `cause` to stderr and return exit status 1."""
    print(f"error: {escape_unprintable(cause)}", file=sys.stderr, flush=True)
    return 1
