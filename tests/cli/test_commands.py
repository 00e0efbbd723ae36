"""The commands, run in this process."""

import json
import shutil
import signal

import bpy
import imbuf
import numpy as np
import pytest
from support.blender import assert_images_similar, read_png
from support.reading import rewrite_array
from support.stores import add_random_node, compile_store, make_dimension, points
from support.system import limit_file_size, needs_resource_limits

from luxar_blender import cli

SMALL_SIZE_OPTIONS = ("--size", "96x72")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Return a function that runs a command in `tmp_path` and returns (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        capsys.readouterr()
        return cli.run([*map(str, arguments)]), *capsys.readouterr()

    return run_command


@pytest.fixture
def render(run):
    def render_image(store, *options):
        status, _, stderr = run("render", store, "-o", "picture.png", *SMALL_SIZE_OPTIONS, *options)
        assert (status, stderr) == (0, "")
        return read_png("picture.png")

    return render_image


def write_channel_store(path, config=None, **attributes):
    data = points(90, 4)
    data["positions"][:, 3] = np.arange(90) % 3
    channel = make_dimension("channel", 3, categories=["DAPI", "GFP", "RFP"])
    with compile_store(path, [*"xyz", channel], config=config) as store:
        store.add_points("cells", **data, **attributes)
    return path


@pytest.mark.gpu
def test_demo_prints_output_path(run, tmp_path):
    status, output, _ = run("demo", "--size", "160x90")
    assert status == 0 and str(tmp_path / "out" / "demo.png") in output
    assert (read_png("out/demo.png").max(axis=2) > 128).mean() > 0.03


@pytest.mark.gpu
def test_the_default_size_is_full_hd(run, four_kinds):
    assert run("render", four_kinds, "-o", "new directory/Été.PNG")[0] == 0
    assert read_png("new directory/Été.PNG").shape == (1080, 1920, 3)


@pytest.mark.gpu
def test_set_option_matches_authored_settings(render, tmp_path):
    import luxar

    step = luxar.DimensionsConfig(current_step=[0, 0, 0, 1])
    config = {"exposure": 1, "control_type": "ortho", "dimensions": step}
    expected = render(write_channel_store(tmp_path / "a.luxar.zarr", config, offset=-0.2))
    assignments = ("exposure=1", "control_type=ortho", "cells.offset=-0.2", "channel=GFP")
    options = [argument for assignment in assignments for argument in ("--set", assignment)]
    assert_images_similar(
        expected, render(write_channel_store(tmp_path / "b.luxar.zarr"), *options)
    )


@pytest.mark.gpu
def test_path_option_selects_render_path_with_equal_output(render, four_kinds):
    tiles = render(four_kinds, "--path", "tiles")
    assert_images_similar(tiles, render(four_kinds, "--path", "sprites"))
    assert bpy.context.scene.luxar.render_path == "sprites"


@pytest.mark.gpu
def test_exr_contains_linear_color_before_exposure(run, render, four_kinds):
    assert (
        run("render", four_kinds, "-o", "a.exr", *SMALL_SIZE_OPTIONS, "--set", "exposure=3")[0] == 0
    )
    with imbuf.load("a.exr").with_buffer() as buffer:
        hdr_color = np.array(buffer)[::-1, :, :3]
    display_image = render(four_kinds, "--set", "exposure=0", "--set", "tone_mapping=None")
    assert hdr_color.max() > 1
    encoded = np.where(
        hdr_color < 0.0031308, 12.92 * hdr_color, 1.055 * hdr_color ** (1 / 2.4) - 0.055
    )
    np.testing.assert_allclose(255 * encoded.clip(0, 1), display_image, atol=0.6)


@pytest.mark.gpu
def test_batch_render_continues_after_a_failed_store(run, render, tmp_path):
    first = write_channel_store(tmp_path / "one.luxar.zarr", {"exposure": 3})
    second = write_channel_store(tmp_path / "two.v2.luxar.zarr.zip")
    status, _, stderr = run(
        "render", first, "gone.luxar.zarr", second, "-o", "out", *SMALL_SIZE_OPTIONS
    )
    assert status == 1 and len(stderr.splitlines()) == 1 and "gone.luxar.zarr" in stderr
    assert sorted(path.name for path in tmp_path.glob("out/*")) == ["one.png", "two.v2.png"]
    np.testing.assert_array_equal(read_png("out/two.v2.png"), render(second))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--set", "channel=7"), "from 0 to 2, or one of DAPI, GFP, RFP"),
        (("--set", "time=1"), "no hidden dimension"),
        (("--size", "20000x10"), "16384"),
        (("-o", "a.luxar.zarr/zarr.json/a.png"), "cannot write"),
    ],
)
def test_failure_prints_one_line_and_writes_no_file(run, tmp_path, options, cause):
    store = write_channel_store(tmp_path / "a.luxar.zarr")
    status, _, stderr = run("render", store, "-o", "a.png", *SMALL_SIZE_OPTIONS, *options)
    assert (status, len(stderr.splitlines())) == (1, 1) and cause in stderr
    assert [*tmp_path.iterdir()] == [store]


@pytest.mark.gpu
def test_corrupt_chunk_is_reported_and_existing_output_is_kept(run, four_kinds, tmp_path):
    store = shutil.copytree(four_kinds, tmp_path / "bad.luxar.zarr")
    (store / "group/lines/vertices/c/0/0").write_bytes(b"rubbish")
    (tmp_path / "a.png").write_bytes(b"old")
    status, _, stderr = run("render", store, "-o", "a.png", *SMALL_SIZE_OPTIONS)
    assert (status, len(stderr.splitlines())) == (1, 1)
    assert "bad.luxar.zarr" in stderr and "group/lines" in stderr
    assert (tmp_path / "a.png").read_bytes() == b"old"


@pytest.mark.gpu
def test_warning_counts_dropped_elements(run, four_kinds, tmp_path):
    store = shutil.copytree(four_kinds, tmp_path / "holes.luxar.zarr")
    rewrite_array(store, "group/points/radii", np.float32([np.nan] * 3 + [0.05] * 47))
    status, _, stderr = run("render", store, "-o", "a.png", *SMALL_SIZE_OPTIONS)
    assert status == 0 and read_png("a.png").any()
    assert stderr == "warning: Left out 3 non-finite or degenerate elements of 'group/points'\n"


@pytest.mark.gpu
@needs_resource_limits
def test_full_disk_leaves_no_partial_file(run, render, four_kinds, tmp_path):
    original_image = render(four_kinds)
    with limit_file_size(1000):
        status, _, stderr = run("render", four_kinds, "-o", "picture.png", *SMALL_SIZE_OPTIONS)
    assert (status, len(stderr.splitlines())) == (1, 1) and "picture.png" in stderr
    assert [path.name for path in tmp_path.iterdir()] == ["picture.png"]
    np.testing.assert_array_equal(read_png("picture.png"), original_image)


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("paint",),
        ("render", "a.zarr"),
        ("render", "a.zarr", "-o", "a.doc"),
        ("render", "a.zarr", "b.zarr", "-o", "a.png"),
        ("render", "a/x.luxar.zarr", "b/x.luxar.zarr.zip", "-o", "out"),
        ("render", "a.zarr", "-o", "a.png", "--size", "0x10"),
        ("render", "a.zarr", "-o", "a.png", "--set", "exposure"),
        ("bench", "a.zarr", "--frames", "0"),
    ],
)
def test_usage_error_exits_with_status_2(run, arguments):
    status, _, stderr = run(*arguments)
    assert status == 2 and "usage:" in stderr


@pytest.mark.gpu
def test_bench_prints_the_keys_of_the_viewers_timing(run, four_kinds):
    status, output, _ = run("bench", four_kinds, *SMALL_SIZE_OPTIONS, "--frames", 3)
    result = json.loads(output.splitlines()[-1])
    assert status == 0
    assert [*result] == [
        *("scene", "renderer", "size", "elements", "load_s"),
        *("frames", "median_ms", "min_ms", "max_ms"),
    ]
    assert (result["size"], result["elements"], result["frames"]) == ([96, 72], 113, 3)
    assert 0 < result["min_ms"] <= result["median_ms"] <= result["max_ms"]


@pytest.mark.gpu
def test_ctrl_c_inside_one_of_blenders_callbacks_is_not_lost(run, four_kinds):
    def interrupt(*_):
        signal.default_int_handler(signal.SIGINT, None)

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    bpy.app.handlers.load_pre.append(interrupt)
    status = run("bench", four_kinds, *SMALL_SIZE_OPTIONS)[0]
    signal.signal(signal.SIGINT, previous_handler)
    assert status == 130


def test_info_shows_the_tree_and_the_counts(run, four_kinds):
    status, output, _ = run("info", four_kinds)
    rows = [line.split() for line in output.splitlines()]
    assert status == 0 and ["lines", "11", "segments"] in rows and "\n    lines" in output


def test_info_as_json(run, tmp_path):
    store_info = json.loads(
        run("info", write_channel_store(tmp_path / "a.luxar.zarr"), "--json")[1]
    )
    [node] = store_info["nodes"]
    assert (node["path"], node["type"], node["count"]) == ("cells", "points", 90)
    assert store_info["dimensions"][3]["categories"] == ["DAPI", "GFP", "RFP"]


def test_info_escapes_terminal_control_characters(run, tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr", ["\x1b[2Jx", "y", "z"]) as store:
        add_random_node(store, "points")
    output = run("info", tmp_path / "a.luxar.zarr")[1]
    assert "\x1b" not in output and r"\x1b[2Jx" in output
