"""Time a pick and Auto Contrast among five million points.

python -m scripts.benchmarks.figures DIRECTORY
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import luxar_blender

STORE = "points-small-5m.luxar.zarr"
SECONDS_EACH = 15


def measure_milliseconds(action: Callable[[], object]) -> list[float]:
    """Time up to 30 runs, after one that compiles the shaders."""
    action()
    times: list[float] = []
    while len(times) < 30 and sum(times) < 1000 * SECONDS_EACH:
        start = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - start))
    return times


def main() -> None:
    scene = luxar_blender.open(Path(sys.argv[1]) / STORE)
    (node,) = scene.nodes
    rows, columns = np.nonzero(scene.render().max(axis=2) > 32)
    generator = np.random.default_rng(0)

    def pick() -> None:
        pixel = generator.integers(len(rows))
        picked = scene.pick(columns[pixel], rows[pixel])
        if picked:
            picked.read()  # its stored values and its label, from the disk
        found.append(picked is not None)

    found: list[bool] = []
    print(f"{node.count:,} points at 1920x1080{'':12} median    worst   target")
    for name, action, target in (("pick", pick, 20), ("Auto Contrast", node.auto_contrast, 200)):
        times = measure_milliseconds(action)
        print(f"{name:38} {statistics.median(times):7.1f}  {max(times):7.1f}  {target:4} ms")
    print(f"{sum(found)} of {len(found)} picks of lit pixels found a point")


if __name__ == "__main__":
    main()
