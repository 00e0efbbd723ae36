"""The Blender application, with the built extension installed in a separate user directory."""

import json
import os
import runpy
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from . import shared

ROOT = Path(__file__).resolve().parents[2]
LAUNCHER = shared.SHARED_DIRECTORY / "tools" / "blender-gui"


@dataclass
class Application:
    """Blender sees only the repository and /tmp."""

    home: Path
    package: Path

    def run(self, *arguments, check=True, timeout=200):
        process = subprocess.run(
            ["timeout", "--kill-after=5", str(timeout), LAUNCHER, *map(str, arguments)],
            cwd=ROOT,
            env={**os.environ, "BLENDER_USER_RESOURCES": str(self.home), "DISPLAY": ""},
            capture_output=True,
            text=True,
        )
        assert not check or process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]
        return process

    def run_scenario(self, script, directory, *arguments, size=(1600, 1000)):
        """Run a scenario that uses `support.window` in a window, and return its results."""
        path = f"import sys; sys.path.append({str(ROOT / 'tests')!r})"
        window = ("--window-geometry", 0, 1000 - size[1], *size, "--enable-event-simulate")
        python = ("--python-exit-code", 1, "--python-expr", path, "--python", script)
        process = self.run(*window, *python, "--", directory, *arguments)
        assert "Traceback" not in process.stdout + process.stderr, process.stdout + process.stderr
        return json.loads((directory / "notes.json").read_text())


def install_application(directory):
    shared.require_resource(sys.platform == "linux", "the Blender application is the Linux build")
    shared.require_resource(LAUNCHER.exists(), f"no Blender application at {LAUNCHER}")
    shared.require_resource(os.geteuid() == 0, "the Blender application needs root")
    build = runpy.run_path(str(ROOT / "scripts" / "build_extension.py"))["build_archive"]
    application = Application(directory / "home", build("linux-x64", directory))
    application.home.mkdir()
    command = ("--command", "extension", "install-file", "-r", "user_default", "-e")
    application.run(*command, application.package, timeout=900)  # the first run installs Blender
    return application
