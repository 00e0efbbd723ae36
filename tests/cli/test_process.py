"""CLI behaviour that requires a separate process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.blender import read_png
from support.movies import ENVIRONMENT
from support.system import send_stop_signal, start_interruptible

ROOT = Path(__file__).parents[2]


def start_cli(*arguments, python=(), **environment):
    return start_interruptible(
        [sys.executable, *python, "-m", "luxar_blender.cli", *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    )


def test_info_prints_any_name_and_needs_no_blender(four_kinds, tmp_path):
    store = shutil.copytree(four_kinds, tmp_path / "细胞.luxar.zarr")
    # On Windows, this is the default encoding of a pipe.
    process = start_cli("info", store, python=("-X", "importtime"), PYTHONIOENCODING="cp1252")
    output, imports = process.communicate()
    names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert process.returncode == 0 and "细胞: 113 elements" in output
    assert "numpy" in names and not names & {"bpy", "gpu"}


@pytest.mark.skipif(sys.platform != "linux", reason="hides Linux's drivers")
def test_missing_gpu_driver_reports_error_without_crash(four_kinds, tmp_path):
    missing_file = str(tmp_path / "none.json")
    driver_environment = {
        "__EGL_VENDOR_LIBRARY_FILENAMES": missing_file,
        "VK_DRIVER_FILES": missing_file,
    }
    process = start_cli(
        "render",
        four_kinds,
        "-o",
        tmp_path / "a.png",
        **driver_environment,
        VK_ICD_FILENAMES=missing_file,
    )
    [line] = process.communicate()[1].splitlines()
    assert process.returncode == 1 and "no usable GPU driver" in line
    assert not [*tmp_path.iterdir()]


@pytest.mark.skipif(sys.platform != "linux", reason="hides Linux's drivers")
@pytest.mark.parametrize("engine", ["LUXAR", "CYCLES"])
def test_without_a_gpu_driver_blenders_render_fails_with_the_cause(four_kinds, tmp_path, engine):
    script = (
        "import bpy, luxar_blender; luxar_blender.register();"
        f"bpy.ops.import_scene.luxar(filepath={str(four_kinds)!r});"
        f"bpy.context.scene.render.engine = {engine!r}; bpy.ops.render.render()"
    )
    names = ("__EGL_VENDOR_LIBRARY_FILENAMES", "VK_DRIVER_FILES", "VK_ICD_FILENAMES")
    environment = ENVIRONMENT | dict.fromkeys(names, "none.json") | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert process.returncode == 1 and "no usable GPU driver" in process.stderr
    assert not [*tmp_path.iterdir()]


def test_sigint_leaves_only_complete_images(four_kinds, tmp_path):
    archive = shutil.make_archive(tmp_path / "store", "zip", four_kinds)
    stores = [shutil.copy(archive, tmp_path / f"{index}.zip") for index in range(200)]
    process = start_cli("render", *stores, "-o", tmp_path / "out", "--size", "96x72")
    assert process.stdout.readline().strip().endswith("0.png")
    send_stop_signal(process)
    stdout, stderr = process.communicate(timeout=30)
    assert "Not freed memory" not in stdout + stderr
    assert stderr.endswith("error: interrupted\n") and "Traceback" not in stderr
    assert process.returncode == 130
    written = [*(tmp_path / "out").iterdir()]
    assert 1 <= len(written) < 200 and all(read_png(path).any() for path in written)


@pytest.mark.gpu
def test_a_scene_that_outlives_blender_does_not_crash_the_script():
    script = (
        "import sys, luxar_blender\n"
        "scene = luxar_blender.open(luxar_blender.SAMPLE, (32, 24))\n"
        "scene.render()\n"
        "sys.excepthook = lambda *_: print(scene)\n"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=False).returncode == 0


@pytest.mark.gpu
def test_a_drawn_geometry_that_outlives_blender_does_not_crash_the_script():
    script = (
        "import logging\n"
        "from support.drawing import make_random_geometry\n"
        "import bpy, gpu\n"
        "from luxar_blender.render.resources import uploads\n"
        "gpu.init()\n"
        "logging.root.addFilter(geometry := make_random_geometry('points'))\n"
        "uploads.ensure_uploaded([geometry])\n"
    )
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    assert (
        subprocess.run(
            [sys.executable, "-c", script], cwd=ROOT / "tests", env=environment
        ).returncode
        == 0
    )


def test_closed_output_pipe_ends_quietly(four_kinds):
    with start_cli("info", four_kinds, PYTHONUNBUFFERED="") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)
