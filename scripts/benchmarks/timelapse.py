"""Play time-lapses through the Blender layer, on their first pass, reading included.

python -m scripts.benchmarks.timelapse DIRECTORY [--size WxH] [--points N]
"""

import argparse
import resource
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

import bpy
import luxar
import numpy as np

import luxar_blender
from luxar_blender.blender.common.headless import start_gpu
from luxar_blender.blender.data.loading import store_registry
from luxar_blender.blender.dimensions import timeline
from luxar_blender.blender.importing import import_store
from luxar_blender.blender.rendering.final import FinalRenderer
from luxar_blender.store.storage.base import Storage

LONG_STEPS = 1000
LONG_BUDGET = 8 * 2**20
"""Small enough that the long time-lapse outgrows it early."""


def print_result(label: str, measurement: str, target: str = "") -> None:
    print(f"{label:52}{measurement:>28}   {target}", flush=True)


@contextmanager
def record_read_sizes() -> Iterator[list[int]]:
    sizes, read = [], Storage.read

    def read_and_record(*arguments: object, **options: object) -> bytes | None:
        sizes.append(len((content := read(*arguments, **options)) or b""))
        return content

    with patch.object(Storage, "read", read_and_record):
        yield sizes


def open_scene(store: Path, size: tuple[int, int]) -> FinalRenderer:
    """Import a store and draw its opening picture."""
    start_gpu()
    luxar_blender.register()
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    render = bpy.context.scene.render
    render.resolution_x, render.resolution_y = size
    import_store(bpy.context, str(store))
    final_renderer = FinalRenderer()
    final_renderer.render(bpy.context.evaluated_depsgraph_get()).wait_for_gpu()
    return final_renderer


def play_steps(final_renderer: FinalRenderer) -> Iterator[tuple[float, float]]:
    """Yield for each step its milliseconds, and those of them before the renderer is called."""
    scene = bpy.context.scene
    timeline.bind_dimension(scene, "t")
    for frame in range(scene.frame_start, scene.frame_end + 1):
        start = perf_counter()
        scene.frame_set(frame)
        depsgraph = bpy.context.evaluated_depsgraph_get()
        samples = final_renderer.sync_frame(depsgraph)
        sync_end = perf_counter()
        final_renderer.render_samples(samples).wait_for_gpu()
        yield 1000 * (perf_counter() - start), 1000 * (sync_end - start)


def measure_first_pass(store: Path, size: tuple[int, int]) -> None:
    with record_read_sizes() as sizes:
        final_renderer = open_scene(store, size)
    store_bytes = sum(file.stat().st_size for file in store.rglob("*") if file.is_file())
    print_result("50 x 100k splats: read on opening", f"{sum(sizes) / store_bytes:.1%}", "under 5%")
    store_registry.slice_cache.evict()
    passes = {"first pass": "60 or more", "second, from memory": "", "third, from the GPU's": ""}
    for name, target in passes.items():
        steps, waits = zip(*play_steps(final_renderer), strict=True)
        print_result(f"  {name}", f"{1000 / statistics.mean(steps):.1f} steps/s", target)
        print_result(
            "    median step, slowest", f"{statistics.median(steps):.1f}, {max(steps):.1f} ms"
        )
        print_result("    mean wait for Blender and the slice", f"{statistics.mean(waits):.1f} ms")


def write_long_store(path: Path, count: int) -> Path:
    rng = np.random.default_rng(0)
    positions = rng.normal(size=(LONG_STEPS * count, 4)).astype(np.float32)
    positions[:, 3] = np.repeat(np.arange(LONG_STEPS), count)
    time = luxar.Dimension("t", range=(0, LONG_STEPS - 1), step=1, display=False, discrete=True)
    luxar.set_verbosity("silent")
    with luxar.LuxarZarrCompiler(path) as compiler:
        scene = compiler.create_scene(luxar.Dimensions([*map(luxar.Dimension, "xyz"), time]))
        scene.add_points("points", positions, rng.random((len(positions), 3), np.float32), 0.02)
    return path


def get_resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def measure_long_pass(store: Path, size: tuple[int, int]) -> None:
    final_renderer = open_scene(store, size)
    store_registry.slice_cache.budget = LONG_BUDGET
    steps, memory = zip(
        *((step, get_resident_megabytes()) for step, _ in play_steps(final_renderer)), strict=True
    )
    fifths = range(0, LONG_STEPS, LONG_STEPS // 5)
    medians = (statistics.median(steps[start : start + fifths.step]) for start in fifths)
    print_result(
        "1,000 time points, by fifths: median step, ms",
        " ".join(f"{m:.1f}" for m in medians),
        "flat",
    )
    ends = (memory[start + fifths.step - 1] for start in fifths)
    print_result("  resident memory, MiB", " ".join(f"{each:.0f}" for each in ends), "flat")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds timelapse-50x100k.luxar.zarr")
    parser.add_argument("--size", default="1920x1080", metavar="WxH")
    parser.add_argument("--points", type=int, default=2000, help="at each of the 1,000 times")
    arguments = parser.parse_args()
    width, height = map(int, arguments.size.split("x"))
    measure_first_pass(arguments.directory / "timelapse-50x100k.luxar.zarr", (width, height))
    with tempfile.TemporaryDirectory() as directory:
        measure_long_pass(
            write_long_store(Path(directory, "long.luxar.zarr"), arguments.points), (width, height)
        )


if __name__ == "__main__":
    main()
