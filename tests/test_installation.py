"""The package works when it is installed away from the checkout."""

import os
import subprocess
import sys
import tomllib
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.blender import read_png
from support.shared import require_resource

ROOT = Path(__file__).parents[1]


def run_uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "-q", *map(str, arguments)], check=True)


def build_wheel(directory):
    run_uv("build", "--wheel", "--python", sys.executable, "--out-dir", directory, ROOT)
    return next(directory.glob("*.whl"))


def get_repository_url(_directory):
    if not (ROOT / ".git").exists():
        pytest.skip("this copy of the project is not a git repository")
    commit = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"], text=True).strip()
    return f"git+{ROOT.as_uri()}@{commit}"


@pytest.mark.parametrize("source", [build_wheel, get_repository_url])
def test_an_installed_copy_renders(source, tmp_path, monkeypatch):
    require_resource(find_spec("uv"), "uv is not installed")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run_uv("venv", "--python", sys.executable, "env")
    run_uv("pip", "install", "--python", "env", source(tmp_path), f"bpy=={version('bpy')}")
    program = Path("env", "Scripts" if os.name == "nt" else "bin", "luxar-blender")
    process = subprocess.run([program, "demo", "--size", "160x90"], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert str(tmp_path / "env") in process.stdout
    assert (read_png("out/demo.png").max(axis=2) > 128).mean() > 0.03


def test_the_extension_has_the_version_of_the_package():
    manifest, project = (
        tomllib.loads((ROOT / name).read_text("utf-8"))
        for name in ("blender_manifest.toml", "pyproject.toml")
    )
    assert manifest["version"] == project["project"]["version"]
