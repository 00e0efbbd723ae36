"""Time the first frame of a store over HTTP with latency, in Luxar's viewer and here.

Both read, with empty caches, from the loopback server of the script that times the viewer, made to
answer late. Without a store, it writes a zipped time-lapse.
"""

import argparse
import os
import runpy
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import luxar
import numpy as np

from .side_by_side import VIEWER, run_benchmark

LATENCY_SECONDS = 0.03
STEP_COUNT, POINTS_PER_STEP = 40, 50_000
ZIP_TARGET = 3


def write_time_lapse_zip(path: Path) -> Path:
    rng, count = np.random.default_rng(0), STEP_COUNT * POINTS_PER_STEP
    positions = rng.standard_normal((count, 4), np.float32)
    positions[:, 3] = np.repeat(np.arange(STEP_COUNT), POINTS_PER_STEP)
    axis = luxar.Dimension("t", range=(0, STEP_COUNT - 1), step=1, display=False, discrete=True)
    luxar.set_verbosity("silent")
    with luxar.LuxarZarrCompiler(path, ordering_method="morton") as compiler:
        scene = compiler.create_scene(luxar.Dimensions([*map(luxar.Dimension, "xyz"), axis]))
        scene.add_points("points", positions, rng.random((count, 3), np.float32), 0.02)
    return path


def instrument_handler(handler: Any) -> list[int]:
    """Delay the server's responses, and return the list to which their sizes are appended."""
    sizes, handle_get, send_header = [], handler.do_GET, handler.send_header

    def handle_get_late(request: Any) -> None:
        if not request.path.startswith("/viewer/"):  # its code counts as installed, like ours
            time.sleep(LATENCY_SECONDS)
        handle_get(request)

    def send_and_record_header(request: Any, name: str, value: str) -> None:
        if name == "Content-Length" and not request.path.startswith("/viewer/"):
            sizes.append(int(value) if request.command == "GET" else 0)
        send_header(request, name, value)

    handler.do_GET, handler.send_header = handle_get_late, send_and_record_header
    return sizes


def measure_store(store: Path, run_count: int, angle: str) -> None:
    tool = runpy.run_path(str(VIEWER))
    sizes = instrument_handler(tool["_Handler"])
    store_bytes = sum(file.stat().st_size for file in (store, *store.rglob("*")) if file.is_file())

    def open_here() -> dict[str, Any]:
        with tool["_serve"](store) as origin:
            url = f"{origin}/{store.name}"
            return run_benchmark("-m", "luxar_blender.cli", "bench", url, "--frames", 1)

    def open_in_viewer() -> dict[str, Any]:
        with tool["launch"](angle) as browser:
            return browser.time(store, (1920, 1080), 1)

    ratios = []
    for _ in range(run_count):
        seconds = []
        for name, open_store in (("viewer", open_in_viewer), ("here", open_here)):
            sizes.clear()
            with tempfile.TemporaryDirectory() as cache:
                os.environ["XDG_CACHE_HOME"] = cache
                result = open_store()
            seconds.append(result["load_s"])
            print(
                f"{name:6} {seconds[-1]:6.2f} s, {result['elements']:,} elements, "
                f"{len(sizes)} requests, {sum(sizes) / store_bytes:.1%} of the store",
                flush=True,
            )
        ratios.append(seconds[0] / seconds[1])
    print(
        f"{store.name}, {store_bytes / 1e6:.0f} MB, {1000 * LATENCY_SECONDS:.0f} ms of latency: "
        f"{statistics.median(ratios):.1f}x sooner (target {ZIP_TARGET if store.is_file() else 1}x)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, nargs="?")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--angle", default="gl-egl", help="the browser's graphics backend")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        store = arguments.store or write_time_lapse_zip(Path(directory, "steps.luxar.zarr.zip"))
        measure_store(store, arguments.runs, arguments.angle)


if __name__ == "__main__":
    main()
