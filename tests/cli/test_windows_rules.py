"""The commands under the rules of Windows for file names, open files and shells."""

import errno
import ntpath
import shutil
import sys
import threading
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import stores
from support.system import IS_WINDOWS

from luxar_blender import cli
from luxar_blender.blender.files.images import write_atomically
from luxar_blender.cli.wildcards import expand_wildcards
from luxar_blender.core import filesystem
from luxar_blender.errors import LuxarError

needs_windows = pytest.mark.skipif(not IS_WINDOWS, reason="needs the file system of Windows")


@pytest.fixture
def force_windows_rules(monkeypatch):
    monkeypatch.setattr(filesystem, "IS_WINDOWS", True)


@pytest.mark.usefixtures("force_windows_rules")
def test_derived_names_are_valid():
    fragments = st.sampled_from(["con", "NUL", "COM1", "C", "é", *'.:?*"<>| \n'])

    @settings(derandomize=True, database=None, deadline=None)
    @given(st.lists(fragments, min_size=1, max_size=4).map("".join))
    def check_name(name):
        valid_name = filesystem.make_valid_name(name)
        assert not ntpath.isreserved(f"out/{valid_name}") and valid_name not in (".", "..")
        assert filesystem.make_valid_name(valid_name) == valid_name

    check_name()
    names = ["host:8000", "aux", "..", "Été 1.5"]
    assert [*map(filesystem.make_valid_name, names)] == ["host_8000", "_aux", "._", "Été 1.5"]


@pytest.mark.usefixtures("force_windows_rules")
@pytest.mark.parametrize("name", ["con.png", "t=12:30.png", "why?.png"])
def test_reserved_output_name_is_rejected(tmp_path, name):
    with pytest.raises(LuxarError, match="not a valid file name"):
        write_atomically(tmp_path / name).__enter__()
    assert not [*tmp_path.iterdir()]


@pytest.mark.usefixtures("force_windows_rules")
def test_wildcards_are_expanded_and_brackets_are_literal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b[1].zarr", "a[1].zarr", "a1.zarr", "c.png"):
        Path(name).touch()
    literals = ["a[1].zarr", "*.zip", "http://127.0.0.1/a.zarr?key=*"]
    assert expand_wildcards(["?[1].*", *literals]) == ["a[1].zarr", "b[1].zarr", *literals]


@pytest.mark.usefixtures("force_windows_rules")
@pytest.mark.parametrize("is_closed", [False, True])
def test_invalid_argument_is_reported_unless_the_output_pipe_is_closed(
    capsys, monkeypatch, is_closed
):
    fail = Mock(side_effect=OSError(errno.EINVAL, "Invalid argument"))
    monkeypatch.setattr(cli.info, "run", fail)
    if is_closed:
        monkeypatch.setattr(sys, "stdout", Mock(write=fail))
    assert cli.run(["info", "a.zarr"]) == 1
    assert ("Invalid argument" in capsys.readouterr().err) != is_closed


@needs_windows
def test_replacing_an_open_file_is_retried_and_then_reported(tmp_path, monkeypatch):
    def write(content):
        with write_atomically(path) as partial_path:
            partial_path.write_bytes(content)

    (path := tmp_path / "a.png").touch()
    threading.Timer(0.2, path.open("rb").close).start()
    write(b"new")
    monkeypatch.setattr(filesystem, "SHARING_TIMEOUT_SECONDS", 0.05)
    with path.open("rb"), pytest.raises(LuxarError, match="open in another program"):
        write(b"newer")
    assert path.read_bytes() == b"new" and [*tmp_path.iterdir()] == [path]


@needs_windows
@pytest.mark.gpu
def test_video_resumes_beyond_259_characters(tmp_path, capsys):
    directory = tmp_path.joinpath(*["d" * 100] * 3)
    extended_directory = filesystem.extend_path(directory)
    store = stores.write_time_lapse(tmp_path / "a.luxar.zarr")
    shutil.copytree(store, extended_directory / "a.zarr")
    command = ["render", str(directory / "a.zarr"), "-o", str(directory / "a.mp4")]
    command += ["--play", "time", "--size", "48x36"]
    assert cli.run([*command, "--part", "1/2"]) == cli.run([*command, "--resume"]) == 0
    assert "2 of 4 frames are there already" in capsys.readouterr().err
    assert sorted(path.name for path in extended_directory.iterdir()) == ["a.mp4", "a.zarr"]
