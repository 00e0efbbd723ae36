"""Checks the GPU against known answers, and reports the results as text for a bug report."""

import platform
from collections.abc import Callable, Iterator
from functools import partial

import bpy
import numpy as np

from ... import VERSION
from ...core.srgb import linear_to_srgb
from ...core.viewer_config import ViewerConfig, hex_to_linear
from ...render.inputs.frame import Frame
from ...render.pipeline import self_test
from ...render.pipeline.known_answers import MANY_LAYERS, VIEW, KnownAnswer, verify_values
from ...render.pipeline.renderer import Renderer
from ...render.resources.primitives import CAPSULES, MESH, POINTS, RIBBONS, SPLATS
from ..common.evaluation import ensure_gpu_context

# Each primitive and each mode once: all thirty pairs would take too long to compile.
_KNOWN_ANSWERS = (
    KnownAnswer(POINTS, "additive"),
    KnownAnswer(SPLATS, "volumetric"),
    KnownAnswer(CAPSULES, "max"),
    KnownAnswer(RIBBONS, "luminous"),
    KnownAnswer(MESH, "opaque"),
    KnownAnswer(SPLATS, "normal", MANY_LAYERS),
)


def run_doctor(write_line: Callable[[str], None]) -> bool:
    """Run every check, pass each line of the report to `write_line`, and return whether all pass.

    The result replaces that of the self-test.
    """
    versions = {
        "Luxar for Blender": VERSION,
        "Blender": bpy.app.version_string,
        "Python": platform.python_version(),
        "System": platform.platform(),
    }
    for name, value in versions.items():
        write_line(f"{name}: {value}")
    ensure_gpu_context()
    for name, value in self_test.describe_device().items():
        write_line(f"{name}: {value}")
    failed_groups = []
    for group, name, verify in _iter_checks():
        if cause := self_test.run_check(verify):
            failed_groups.append(group)
        write_line(f"FAILED {group}: {name}: {cause}" if cause else f"ok     {group}: {name}")
    working_paths = (path for path in self_test.get_supported_paths() if path not in failed_groups)
    self_test.store_working_path(working_path := next(working_paths, None))
    write_line(f"Render path: {working_path or 'none works'}")
    write_line(f"Failed checks: {len(failed_groups)}")
    return not failed_groups


def _iter_checks() -> Iterator[tuple[str, str, Callable[[], None]]]:
    """Yield each check's group, name and function."""
    for path in self_test.get_supported_paths():
        for answer in _KNOWN_ANSWERS:
            yield path, str(answer), partial(answer.verify_image, path)
        yield path, "picking", partial(_KNOWN_ANSWERS[0].verify_pick, path)
    yield "display", "exposure, tone mapping and sRGB", _verify_display


def _verify_display() -> None:
    config = ViewerConfig(background_color="#4080c0", exposure=1, tone_mapping="Reinhard")
    exposed = 2 * np.array(hex_to_linear(config.background_color))
    pixels = Renderer().render(Frame(items=(), view=VIEW), config).read_uint16()
    verify_values(pixels[..., :3] / 65535, linear_to_srgb(exposed / (1 + exposed)))
