"""Values of `--set` that another option or setting would override or leave without effect."""

import argparse
from collections.abc import Iterator
from typing import Any

from ..errors import LuxarError

CAMERA_MOTION_PREFIXES = ("auto_rotate", "auto_dolly")
_NEW_CAMERA_KEYS = ("control_type", "dynamic_clipping_enabled")
_DISPLAY_PREFIXES = ("exposure", "auto_exposure", "tone_mapping", "global_", "vignette_", "fxaa_")


def list_assigned_keys(arguments: argparse.Namespace) -> list[str]:
    return [key.removeprefix("scene:") for key, _ in arguments.assignments]


def check_dimension_assignments(scene: Any, arguments: argparse.Namespace) -> None:
    """Raise LuxarError if `--set` positions a dimension that is played or displayed."""
    from ..blender.dimensions.timeline import is_displayed

    for key, _ in arguments.assignments:
        if (name := key.removeprefix("dimension:")) not in scene.luxar.dimensions:
            continue
        if name == arguments.play:
            raise LuxarError(f"--play {name} overrides --set {key}: choose frames with --frames")
        if is_displayed(scene, name):
            raise LuxarError(f"--set {key} has no effect, because {name!r} is a displayed axis")


def list_unused_assignments(
    scene: Any, arguments: argparse.Namespace, has_new_camera: bool
) -> Iterator[str]:
    """Yield a warning for each scene property of `--set` that cannot change the output."""
    from ..blender.mixing import compositor
    from ..blender.sync.drawing import ENGINE

    settings = scene.luxar
    names = settings.bl_rna.properties.keys()
    toggles = {
        name.removesuffix("enabled"): name
        for name in names
        if name.endswith("_enabled") and name != "overlays_enabled"
    }
    toggles |= {f"{name}_": name for name in CAMERA_MOTION_PREFIXES}
    toggles["chromatic_lens_"] = "chromatic_lens_distortion_enabled"
    is_linear = (
        str(arguments.output).lower().endswith(".exr")
        and not (arguments.passes or compositor.is_compositing_enabled(scene))
        and scene.render.engine == ENGINE
    )
    for key in dict.fromkeys(list_assigned_keys(arguments)):
        toggle = next((name for prefix, name in toggles.items() if key.startswith(prefix)), key)
        if key in names and toggle != key and not getattr(settings, toggle):
            yield f"--set {key} has no effect without --set {toggle}=true"
        elif key.startswith("auto_rotate") and arguments.turntable:
            yield f"--set {key} has no effect, because --turntable replaces the rotation"
        elif key in _NEW_CAMERA_KEYS and not has_new_camera:
            yield f"--set {key} has no effect on a camera that a .blend file or a look brings"
        elif key.startswith(_DISPLAY_PREFIXES) and is_linear:
            yield f"--set {key} has no effect on an .exr, which holds linear light"
