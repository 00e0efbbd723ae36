"""Orbit each store of a directory as the viewport does, with a quarter of the exact frame's time.

Targets on llvmpipe: 4 times faster, 28 dB, brightness within 3%, and the exact picture at rest.
PSNR is given for the whole picture and for the pixels that show data.
"""

import argparse
import statistics
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import bpy
import numpy as np

from luxar_blender.blender.rendering.final import FinalRenderer
from luxar_blender.cli.bench import iter_orbit_views
from luxar_blender.cli.options import create_empty_scene, populate_scene
from luxar_blender.render.adaptive.adaptive_renderer import AdaptiveRenderer

WARMUP_FRAME_COUNT, TIMED_FRAME_COUNT = 20, 7
SPEED_UP = 4
OPTIONS = argparse.Namespace(size=(1920, 1080), path=None, gpu_memory=None, assignments=())


def measure_store(store: Path) -> str:
    scene = create_empty_scene(OPTIONS)
    populate_scene(str(store), OPTIONS)
    final_renderer, adaptive_renderer = FinalRenderer(), AdaptiveRenderer()
    frame, config, output_settings = final_renderer.build_request(
        bpy.context.evaluated_depsgraph_get()
    )
    views = iter_orbit_views(scene.camera, OPTIONS.size, 0.5)

    def measure_frame(budget: float) -> float:
        nonlocal frame, result
        frame, start = (
            replace(frame, view=final_renderer.scene_sync.fit_view(next(views))),
            perf_counter(),
        )
        result = adaptive_renderer.render(
            frame, config, output_settings, moving=True, budget=budget
        )
        return perf_counter() - start

    result = None
    exact_time = min(measure_frame(np.inf) for _ in range(3))
    times = [
        measure_frame(exact_time / SPEED_UP) for _ in range(WARMUP_FRAME_COUNT + TIMED_FRAME_COUNT)
    ]
    time, draft = statistics.median(times[WARMUP_FRAME_COUNT:]), adaptive_renderer.draft
    moving, radiance = result.read_uint8()[..., :3], result.read_linear()[..., :3].sum()

    exact = final_renderer.renderer.render(frame, config, output_settings)
    expected, expected_radiance = exact.read_uint8()[..., :3], exact.read_linear()[..., :3].sum()
    resting = adaptive_renderer.render(
        frame, config, output_settings, moving=False, budget=1
    ).read_uint8()[..., :3]
    errors = ((moving.astype(float) - expected) ** 2).mean(axis=2) + 1e-9
    lit = np.maximum(moving, expected).max(axis=2) > 2
    whole, data = (10 * np.log10(255**2 / each.mean()) for each in (errors, errors[lit]))
    return (
        f"{1000 * exact_time:.1f} | {1000 * time:.1f} | {exact_time / time:.1f}x"
        f" | {f'1/{draft.downscale} size, 1/{draft.element_stride} share' if draft else 'exact'}"
        f" | {whole:.1f} | {data:.1f} | {radiance / expected_radiance:.3f}"
        f" | {'exact' if np.array_equal(resting, expected) else 'DIFFERS'}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--only", default="*", metavar="GLOB")
    arguments = parser.parse_args()
    print("| Store | Exact ms | Fluid ms | Faster | Draft | dB | dB of data | Light | At rest |")
    print("|---" * 9 + "|")
    for each in sorted(arguments.directory.glob(f"{arguments.only}.luxar.zarr")):
        print(f"| {each.name.partition('.')[0]} | {measure_store(each)} |", flush=True)
