"""Run GPU tests under Vulkan's validation layers, with synchronisation validation.

    apt-get install vulkan-validationlayers
    LUXAR_BPY=5.3 scripts/test --version
    .venv-5.3/bin/python scripts/validate_vulkan.py [PYTEST_ARGUMENT...]

Without arguments it runs tests that use every shader, and checks that they do. The exit status is
1 if a test fails or the layers report anything.
"""

import os
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TESTS = (
    "render/test_self_test.py::test_doctor_passes_and_names_the_device",
    "render/test_adaptive_renderer.py::test_denoising_reduces_subsampling_error",
    "render/test_antialiasing.py::test_two_draws_match_eight_samples[additive-tiles]",
    "render/test_binned_meshes.py::test_every_mode_matches_hardware_raster[outside-normal]",
    "render/test_captures.py::test_antialiased_capture_compensates_for_the_dilation",
    "render/test_filters.py::test_banded_dispatches_give_the_same_image",
    "render/test_mesh_textures.py::test_atlas_matches_separate_textures[force_hardware_raster-all]",
    "render/test_post_processor.py::test_blit_blends_into_bound_framebuffer",
    "render/test_rasterizer.py::test_compute_raster_matches_hardware_raster[surface0-plain]",
    "render/test_renderer.py::test_multiple_frames_are_averaged_in_hdr",
    "render/test_renderer.py::test_region_matches_crop_of_full_image",
    "render/test_volumes.py",
    "render/test_voxels.py",
    "blender/test_volume_scenes.py::test_picking_gives_the_voxel_and_its_label",
    "blender/test_solids.py::test_shaded_solid_follows_the_exposure_and_hides_an_emissive_one",
    "blender/test_annotations.py::test_f12_and_tiled_render_have_same_annotations",
    "cli/test_denoise.py::test_a_gap_between_frames_drops_the_history",
)


class ShaderRecorder:
    """A pytest plugin that records which shaders are bound."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def pytest_sessionstart(self) -> None:
        import bpy  # noqa: F401  (makes gpu importable)

        from luxar_blender.render.device.programs import Program

        get_binders = Program.get_binders

        def record_binding(program: Program, values: dict[str, object]) -> object:
            self.names.add(program.name)
            return get_binders(program, values)

        pytest.MonkeyPatch().setattr(Program, "get_binders", record_binding)


def find_shader_names() -> set[str]:
    """Return the files with a `main`, except the one that runs only on OpenGL."""
    directory = ROOT / "shaders"
    return {
        path.relative_to(directory).as_posix()
        for path in directory.rglob("*.glsl")
        if "void main()" in path.read_text("utf-8")
    } - {"reset_bindings.glsl"}


def main() -> int:
    directory = Path(tempfile.mkdtemp(prefix="vulkan-validation-"))
    log_path = directory / "messages.log"
    settings = {
        "enables": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
        "debug_action": "VK_DBG_LAYER_ACTION_LOG_MSG",
        "report_flags": "error,warn,info",
        "log_filename": log_path,
    }
    (directory / "vk_layer_settings.txt").write_text(
        "".join(f"khronos_validation.{key} = {value}\n" for key, value in settings.items())
    )
    os.environ.update(
        VK_INSTANCE_LAYERS="VK_LAYER_KHRONOS_validation",
        VK_LAYER_SETTINGS_PATH=str(directory),
        LUXAR_EXPECT_BACKEND="VULKAN",
    )
    os.environ.setdefault("LUXAR_DEVICE_PROFILE", "default")
    os.chdir(ROOT)
    recorder = ShaderRecorder()
    arguments = sys.argv[1:] or [f"tests/{name}" for name in TESTS]
    has_failed = pytest.main(["-q", *arguments], [recorder]) != 0

    log = log_path.read_text("utf-8") if log_path.exists() else ""
    if "SYNCHRONIZATION_VALIDATION" not in log:
        print("The validation layers did not start: install vulkan-validationlayers")
        return 1
    counts = Counter(re.findall(r"Validation (?:Error|Warning): \[ (\S+) \]", log))
    for message_id, count in counts.items():
        print(f"{count:6} {message_id}")
    unused_shaders = set() if sys.argv[1:] else find_shader_names() - recorder.names
    for name in sorted(unused_shaders):
        print(f"No test ran {name}")
    print(f"{len(recorder.names)} shaders ran. The messages are in {log_path}")
    return int(has_failed or bool(unused_shaders or counts))


if __name__ == "__main__":
    sys.exit(main())
