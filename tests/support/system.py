"""Operating system features that tests need, and that Windows lacks or provides differently."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

IS_WINDOWS = sys.platform == "win32"
STOP_SIGNALS = [signal.SIGINT] if IS_WINDOWS else [signal.SIGINT, signal.SIGTERM]
"""The signals that `send_stop_signal` can deliver."""
_CTRL_C_SCRIPT = """
import ctypes, sys
kernel32 = ctypes.windll.kernel32
kernel32.FreeConsole()
assert kernel32.AttachConsole(int(sys.argv[1]))
kernel32.SetConsoleCtrlHandler(None, True)
assert kernel32.GenerateConsoleCtrlEvent(0, 0)
"""

needs_resource_limits = pytest.mark.skipif(IS_WINDOWS, reason="Windows has no setrlimit")


def create_symlink(link, target):
    """Create a symbolic link. On Windows, skip the rest of the test if that is not possible."""
    try:
        link.symlink_to(target)
        link.lstat()  # Wine reports success and creates nothing
    except OSError:
        if not IS_WINDOWS:
            raise
        pytest.skip("cannot create symbolic links")


@contextmanager
def limit_file_size(byte_count):
    """Make writes fail as on a full disk, also in child processes. See `needs_resource_limits`."""
    import resource

    previous = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous)


def start_interruptible(command, **options):
    """Start a process that handles `STOP_SIGNALS`."""
    if IS_WINDOWS:
        options["creationflags"] = subprocess.CREATE_NEW_CONSOLE
    else:  # a shell makes its background jobs ignore SIGINT
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(command, **options)


def send_stop_signal(process, signal_number=signal.SIGINT):
    if IS_WINDOWS:  # Ctrl-C goes to a whole console, and only from a process attached to it
        subprocess.run([sys.executable, "-S", "-c", _CTRL_C_SCRIPT, str(process.pid)], check=True)
    else:
        process.send_signal(signal_number)
