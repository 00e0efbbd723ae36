"""Time the loading of a scene and an orbit around it."""

import argparse
import json
import math
import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from ..store.storage.credentials import strip_credentials
from .options import add_scene_options, create_empty_scene, parse_positive_int, populate_scene

if TYPE_CHECKING:
    from ..render.inputs.frame import View

WARM_UP_FRAMES = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scene", metavar="SCENE")
    parser.add_argument(
        "--frames", type=parse_positive_int, default=30, metavar="N", help="default: 30"
    )
    parser.add_argument(
        "--degrees", type=float, default=0.5, help="the turn in each frame (default: 0.5)"
    )
    add_scene_options(parser)
    parser.set_defaults(size=(1920, 1080))


def run(arguments: argparse.Namespace) -> int:
    scene = create_empty_scene(arguments)
    import bpy
    import gpu

    from ..blender.rendering.final import FinalRenderer

    start = perf_counter()
    populate_scene(arguments.scene, arguments)
    final_renderer = FinalRenderer()
    depsgraph = bpy.context.evaluated_depsgraph_get()
    frame, config, output_settings = final_renderer.build_request(depsgraph)
    final_renderer.renderer.render(frame, config, output_settings).wait_for_gpu()
    load_seconds = perf_counter() - start

    frame_times_ms = []
    views = iter_orbit_views(scene.camera, arguments.size, arguments.degrees)
    for _ in range(WARM_UP_FRAMES + arguments.frames):
        start = perf_counter()
        frame = replace(frame, view=final_renderer.scene_sync.fit_view(next(views)))
        final_renderer.renderer.render(frame, config, output_settings).wait_for_gpu()
        frame_times_ms.append(1000 * (perf_counter() - start))
    del frame_times_ms[:WARM_UP_FRAMES]

    result = {
        "scene": Path(strip_credentials(arguments.scene)).name,
        "renderer": gpu.platform.renderer_get(),
        "size": arguments.size,
        "elements": sum(item.geometry.count for item in frame.items),
        "load_s": round(load_seconds, 3),
        "frames": arguments.frames,
        "median_ms": round(statistics.median(frame_times_ms), 2),
        "min_ms": round(min(frame_times_ms), 2),
        "max_ms": round(max(frame_times_ms), 2),
    }
    print(json.dumps(result))
    return 0


def iter_orbit_views(camera: Any, size: tuple[int, int], degrees: float) -> Iterator["View"]:
    """Yield views rotated in steps of `degrees` about the Z axis through the camera's target."""
    import bpy
    import numpy as np
    from mathutils import Matrix, Vector

    from ..blender.common.camera import build_camera_view

    view = build_camera_view(bpy.context.evaluated_depsgraph_get(), camera, size)
    target = camera.matrix_world @ Vector((0, 0, -camera.data.dof.focus_distance))
    rotation = Matrix.Rotation(-math.radians(degrees), 4, "Z")
    step = np.array(Matrix.Translation(target) @ rotation @ Matrix.Translation(-target), "f8")
    while True:
        view = replace(view, world_to_view=view.world_to_view @ step)
        yield view
