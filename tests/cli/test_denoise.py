import shutil
from types import SimpleNamespace

import bpy
import numpy as np
import pytest

import luxar_blender
from luxar_blender import cli
from luxar_blender.blender.denoising.files import MultilayerExrFile
from scripts.benchmarks import lit_box

pytestmark = pytest.mark.gpu

SIZE = (97, 73)
LAST_FRAME_NAME = f"{lit_box.FRAMES:04}.exr"


@pytest.fixture(scope="module")
def renders(tmp_path_factory):
    """Render the lit box at 1 sample per pixel, and its last frame at 96 as the reference."""
    luxar_blender.register()
    directory, scene = tmp_path_factory.mktemp("renders"), lit_box.build(SIZE)
    bpy.ops.luxar.enable_denoise_passes()
    bpy.ops.wm.save_as_mainfile(filepath=str(directory / "box.blend"))
    noisy = lit_box.render(scene, directory / "noisy", 1, first=lit_box.FRAMES - 5)
    (clean,) = lit_box.render(scene, directory / "clean", 96, first=lit_box.FRAMES)
    cube = scene.objects["Cube"].pass_index
    scene.view_layers[0].use_pass_vector = False
    lit_box.render(scene, directory / "no vectors", 1, first=lit_box.FRAMES - 1)
    scene.view_layers[0].use_pass_position = scene.view_layers[0].use_pass_object_index = False
    lit_box.render(scene, directory / "no guides", 1, first=lit_box.FRAMES)
    return SimpleNamespace(directory=directory, noisy=noisy, clean=lit_box.shown(clean), cube=cube)


def run_denoise(*arguments):
    return cli.run(["denoise", *map(str, arguments)])


@pytest.mark.parametrize("quality", ["fast", "full"])
def test_denoising_gains_10_db_without_ghosting(renders, tmp_path, quality):
    assert run_denoise(*reversed(renders.noisy), "-o", tmp_path, "--quality", quality) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == [path.name for path in renders.noisy]
    result = lit_box.shown(tmp_path / LAST_FRAME_NAME)
    noisy_psnr = lit_box.psnr(lit_box.shown(renders.noisy[-1]), renders.clean)
    assert lit_box.psnr(result, renders.clean) >= noisy_psnr + 10

    cube = [
        MultilayerExrFile(path).read()["Object Index"][::-1, :, 0] == renders.cube
        for path in renders.noisy
    ]
    disoccluded = np.any(cube, axis=0) & ~cube[-1]
    # The cube is 0.25 bluer than the wall behind it.
    blue = (result - renders.clean)[disoccluded] @ (-1, 0, 1)
    assert disoccluded.sum() > 100 and abs(blue.mean()) < 0.02


def test_motion_from_blend_file_matches_vector_pass(renders, tmp_path):
    directory, blend = renders.directory, ("--blend", renders.directory / "box.blend")
    assert run_denoise(directory / "noisy", "-o", tmp_path / "vectors" / "####.exr") == 0
    assert run_denoise(directory / "noisy", "-o", tmp_path / "blend", *blend) == 0
    assert run_denoise(directory / "noisy" / LAST_FRAME_NAME, "-o", tmp_path / "alone.exr") == 0
    vectors = lit_box.shown(tmp_path / "vectors" / LAST_FRAME_NAME)
    assert lit_box.psnr(lit_box.shown(tmp_path / "blend" / LAST_FRAME_NAME), vectors) > 55
    assert lit_box.psnr(lit_box.shown(tmp_path / "alone.exr"), vectors) < 50
    assert run_denoise(directory / "no vectors", "-o", tmp_path / "without", *blend) == 0


def test_a_gap_between_frames_drops_the_history(renders, tmp_path):
    assert run_denoise(renders.noisy[0], renders.noisy[-1], "-o", tmp_path / "gap") == 0
    assert run_denoise(renders.noisy[-1], "-o", tmp_path / "alone.exr") == 0
    assert np.array_equal(
        lit_box.shown(tmp_path / "gap" / LAST_FRAME_NAME), lit_box.shown(tmp_path / "alone.exr")
    )


@pytest.mark.parametrize(
    ("input_name", "cause"),
    [
        ("no guides", "no Position pass, no Object Index pass"),
        ("no vectors", "no Vector pass"),
        ("nowhere.exr", "No such file"),
        ("box.blend", "not a readable EXR"),
        (".", "holds no .exr files"),
    ],
)
def test_invalid_input_is_reported_and_writes_nothing(renders, tmp_path, capfd, input_name, cause):
    assert run_denoise(renders.directory / input_name, "-o", tmp_path) == 1
    assert cause in capfd.readouterr().err and not any(tmp_path.iterdir())


def test_truncated_file_is_an_error(renders, tmp_path, capfd):
    data = renders.noisy[0].read_bytes()
    (tmp_path / "short.exr").write_bytes(data[: len(data) // 3])
    assert run_denoise(tmp_path / "short.exr", "-o", tmp_path / "out.exr") == 1
    assert "short.exr" in capfd.readouterr().err and not (tmp_path / "out.exr").exists()


@pytest.mark.parametrize(
    ("output", "cause"),
    [("", "would overwrite"), ("one.exr", "would go to one file"), ("a.png", "must end in .exr")],
)
def test_outputs_that_would_lose_frames_are_refused(renders, tmp_path, capfd, output, cause):
    for path in renders.noisy[:2]:
        shutil.copy(path, tmp_path)
    assert run_denoise(tmp_path, "-o", tmp_path / output) == 2
    assert cause in capfd.readouterr().err


def test_enable_passes_preserves_existing_pass_indices():
    luxar_blender.register()
    scene = lit_box.build(SIZE)
    scene.objects["Cube"].pass_index = 2
    bpy.ops.luxar.enable_denoise_passes()
    indices = [obj.pass_index for obj in scene.objects if obj.type == "MESH"]
    assert scene.objects["Cube"].pass_index == 2 and sorted(indices) == [*range(1, 8)]
