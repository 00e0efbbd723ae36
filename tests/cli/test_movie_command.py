"""`render` for movies."""

import subprocess
import time

import bpy
import numpy as np
import pytest
from support import movies, stores
from support.blender import assert_images_similar, render_with_operator
from support.movies import are_frames_distinct, assert_same_frames, read_frames, read_image

from luxar_blender import cli

pytestmark = pytest.mark.gpu

LUMA = np.array([[0.2126], [0.7152], [0.0722]])
SMALL_SIZE_OPTIONS = ("--size", "96x72")
TURNTABLE_OPTIONS = ("--turntable", 1, "--fps", 4, *SMALL_SIZE_OPTIONS)


@pytest.fixture(scope="module")
def time_lapse_store(tmp_path_factory):
    return stores.write_time_lapse(tmp_path_factory.mktemp("stores") / "lapse.luxar.zarr")


def run_render(*arguments):
    return cli.run(["render", *map(str, arguments)])


def test_turntable_starts_at_still_image_and_loops(time_lapse_store, tmp_path, capsys):
    assert (
        run_render(time_lapse_store, "-o", tmp_path / "turn" / "f-##.png", *TURNTABLE_OPTIONS) == 0
    )
    assert "frame 4 of 4" in (progress := capsys.readouterr().err) and " left" in progress
    frames = read_frames(tmp_path / "turn")
    assert [*frames] == [f"f-0{number}.png" for number in (1, 2, 3, 4)] and are_frames_distinct(
        frames
    )
    assert run_render(time_lapse_store, "-o", tmp_path / "still.png", *SMALL_SIZE_OPTIONS) == 0
    assert (
        run_render(time_lapse_store, "-o", tmp_path / "next.png", "--frames", 5, *TURNTABLE_OPTIONS)
        == 0
    )
    for name in ("still.png", "next.png"):
        assert_images_similar(read_image(tmp_path / name, "RGB"), frames["f-01.png"])


def test_play_shows_each_time_point(time_lapse_store, tmp_path):
    assert (
        run_render(
            time_lapse_store, "-o", f"{tmp_path}/play/", "--play", "time", *SMALL_SIZE_OPTIONS
        )
        == 0
    )
    frames = read_frames(tmp_path / "play")
    assert len(frames) == 4 and are_frames_distinct(frames)
    assert (
        run_render(
            time_lapse_store, "-o", tmp_path / "2.png", "--set", "time=2", *SMALL_SIZE_OPTIONS
        )
        == 0
    )
    assert_images_similar(read_image(tmp_path / "2.png", "RGB"), frames["0003.png"])


def test_a_saved_blend_gives_the_same_frames_in_parts(time_lapse_store, tmp_path):
    blend, options = tmp_path / "a.blend", (*TURNTABLE_OPTIONS, "--play", "time")
    assert (
        run_render(
            time_lapse_store, "-o", tmp_path / "store" / "#.png", "--save-blend", blend, *options
        )
        == 0
    )
    for part in ("3/3", "1/3", "2/3"):
        assert run_render(blend, "-o", tmp_path / "blend" / "#.png", "--part", part) == 0
    assert_same_frames(read_frames(tmp_path / "blend"), read_frames(tmp_path / "store"))


@pytest.mark.parametrize("engine", ["LUXAR", "CYCLES"])
def test_a_blend_renders_as_blender_would(scene, tmp_path, engine):
    movies.set_up_animation(scene, tmp_path)
    movies.set_engine(scene, engine)
    scene.objects["Cube"].hide_viewport = True
    zoomed_camera = scene.camera.copy()
    zoomed_camera.data = zoomed_camera.data.copy()
    zoomed_camera.data.lens *= 2
    scene.collection.objects.link(zoomed_camera)
    scene.timeline_markers.new("wide", frame=1).camera = scene.camera
    scene.timeline_markers.new("close", frame=3).camera = zoomed_camera
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"))
    scene.render.filepath = str(tmp_path / "blender" / "#")
    bpy.ops.render.render(animation=True)
    expected = read_frames(tmp_path / "blender")
    assert len(expected) == 3 and are_frames_distinct(expected)
    scene.frame_set(2)
    np.testing.assert_array_equal(render_with_operator(tmp_path), expected["2.png"])
    assert run_render(tmp_path / "a.blend", "-o", tmp_path / "ours" / "#.png") == 0
    for name, frame in read_frames(tmp_path / "ours").items():
        assert np.abs(frame - expected.pop(name)).max() <= 1
    assert not expected


def test_video_joined_from_parts_contains_all_frames(time_lapse_store, tmp_path):
    options = ("--turntable", 0.4, "--fps", 29.97, "--size", "192x144")
    assert run_render(time_lapse_store, "-o", tmp_path / "frames" / "##.png", *options) == 0
    video = tmp_path / "out" / "my #1 {movie}.mp4"
    assert run_render(time_lapse_store, "-o", video, "--part", "2/3", *options) == 0
    assert not video.exists()
    assert run_render(time_lapse_store, "-o", video, "--resume", *options) == 0
    assert [*video.parent.iterdir()] == [video]
    decoded, rate = movies.read_video(video.rename(tmp_path / "a.mp4"), tmp_path / "decoded")
    assert rate == pytest.approx(29.97, abs=1e-3)
    for frame, original in zip(decoded, read_frames(tmp_path / "frames").values(), strict=True):
        # Colour is stored at half the resolution, so this compares the luma.
        assert_images_similar(frame @ LUMA, original @ LUMA, 35)


def test_a_killed_job_resumes_to_the_same_frames(time_lapse_store, tmp_path):
    options = [
        str(time_lapse_store),
        *map(str, ("--turntable", 1, "--fps", 40, *SMALL_SIZE_OPTIONS)),
    ]
    command = [*movies.COMMAND, "render", *options, "-o", tmp_path / "killed" / "##.png"]
    with subprocess.Popen(command, env=movies.ENVIRONMENT) as process:
        while process.poll() is None and not (tmp_path / "killed" / "03.png").exists():
            time.sleep(0.002)
        process.kill()
    modification_times = {
        path: path.stat().st_mtime_ns for path in (tmp_path / "killed").glob("*.png")
    }
    assert 0 < len(read_frames(tmp_path / "killed")) < 40
    (tmp_path / "killed" / ".39.png.0a1b2c3d.partial").write_bytes(b"\x89PNG")
    assert run_render(*options, "-o", tmp_path / "killed" / "##.png", "--resume") == 0
    assert run_render(*options, "-o", tmp_path / "whole" / "##.png") == 0
    assert_same_frames(read_frames(tmp_path / "killed"), read_frames(tmp_path / "whole"))
    assert len([*(tmp_path / "killed").iterdir()]) == 40
    assert all(path.stat().st_mtime_ns == mtime_ns for path, mtime_ns in modification_times.items())


def test_resume_rerenders_corrupt_and_stale_frames(time_lapse_store, tmp_path):
    assert run_render(time_lapse_store, "-o", tmp_path / "a" / "#.png", *TURNTABLE_OPTIONS) == 0
    expected, damaged = read_frames(tmp_path / "a"), tmp_path / "a" / "1.png"
    damaged.write_bytes(damaged.read_bytes()[:300])
    other_options = ("--frames", "2-3", "--set", "exposure=2")
    assert (
        run_render(
            time_lapse_store, "-o", tmp_path / "a" / "#.png", *TURNTABLE_OPTIONS, *other_options
        )
        == 0
    )
    assert (
        run_render(time_lapse_store, "-o", tmp_path / "a" / "#.png", *TURNTABLE_OPTIONS, "--resume")
        == 0
    )
    assert_same_frames(read_frames(tmp_path / "a"), expected)


def test_resume_rerenders_frames_of_recompiled_store(tmp_path, capsys):
    for count in (50, 60):
        store = stores.write_time_lapse(tmp_path / str(count) / "a.luxar.zarr", count=count)
        assert run_render(store, "-o", tmp_path / "#.png", *TURNTABLE_OPTIONS, "--resume") == 0
        assert "0 of 4 frames are there" in capsys.readouterr().err


def test_frame_write_failure_produces_no_video(time_lapse_store, tmp_path, capsys):
    assert (
        run_render(time_lapse_store, "-o", tmp_path / "a.mp4", *TURNTABLE_OPTIONS, "--part", "2/4")
        == 0
    )
    [frame] = (tmp_path / "a.mp4.frames").iterdir()
    frame.unlink()
    frame.mkdir()
    assert run_render(time_lapse_store, "-o", tmp_path / "a.mp4", *TURNTABLE_OPTIONS) == 1
    assert "cannot write" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4.frames"]


@pytest.mark.parametrize(
    "options, status, cause",
    [
        ("-o a.png --turntable 2", 2, "movie.mp4"),
        ("-o a.mp4 --frames 9-3", 2, "rising range"),
        ("-o a.mp4 --turntable nan", 2, "seconds"),
        ("-o a.mp4 --part 4/3", 2, "share"),
        ("-o a.mp4 --turntable 1 --transparent", 2, "transparent"),
        ("-o a.png --passes", 2, ".exr"),
        ("-o a.gif", 2, ".mp4"),
        ("--turntable 1", 2, "-o OUT"),
        ("-o a.mp4", 1, "nothing moves"),
        ("-o a.mp4 --play tim", 1, "'tim'"),
        ("-o a.mp4 --turntable 1 --size 95x72", 1, "even"),
        ("-o a.mp4 --turntable 0.01", 1, "frames"),
    ],
)
def test_invalid_options_are_reported(
    time_lapse_store, tmp_path, monkeypatch, capsys, options, status, cause
):
    monkeypatch.chdir(tmp_path)
    assert run_render(time_lapse_store, *options.split()) == status
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert not [*tmp_path.iterdir()]


def test_a_damaged_blend_is_an_error(tmp_path, capsys):
    (tmp_path / "a.blend").write_text("no blend")
    assert run_render(tmp_path / "a.blend", "-o", tmp_path / "a.png") == 1
    assert "a.blend" in capsys.readouterr().err


def test_a_blend_without_a_camera_is_an_error(scene, tmp_path, capsys):
    scene.render.engine = "LUXAR"
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"))
    assert run_render(tmp_path / "a.blend", "-o", tmp_path / "a.png") == 1
    assert "camera" in capsys.readouterr().err


@pytest.mark.parametrize("interface", ["--set", "Animate Camera"])
def test_auto_dolly_keeps_a_saved_turntable(time_lapse_store, tmp_path, interface):
    source, result = tmp_path / "a.blend", tmp_path / "b.blend"
    assert run_render(time_lapse_store, *TURNTABLE_OPTIONS, "--save-blend", source) == 0
    if interface == "--set":
        options = ("--set", "auto_dolly=true", "--set", "auto_dolly_period=3")
        assert run_render(source, *options, "--save-blend", result) == 0
    else:
        bpy.context.scene.luxar.auto_dolly, bpy.context.scene.luxar.auto_dolly_period = True, 3
        bpy.ops.luxar.animate_camera()
    scene = bpy.context.scene
    scene.frame_set(4)
    assert scene.frame_end == 4
    assert scene.camera.parent.rotation_axis_angle[0] == pytest.approx(1.5 * np.pi)
    assert scene.camera.parent.scale.x == pytest.approx(1 / 1.15)
