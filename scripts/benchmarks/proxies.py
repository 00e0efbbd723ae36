"""Time the update of a volume proxy: random splats that fill a cube of 256 voxels a side.

An update is all that the add-on does for a frame: decoding the splats, voxelising them, writing the
OpenVDB file and replacing the data-blocks. The slice is already in memory.
"""

import argparse
import cProfile
import pstats
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np

import luxar_blender
from luxar_blender.blender.files.ply import write_ply

REPEATS = 5
TARGET_SECONDS = 0.5


def write_splats(path: Path, count: int) -> None:
    """Write a capture with standard deviations of 0.4 to 1.6 voxels."""
    generator = np.random.default_rng(0)
    ranges = {
        **dict.fromkeys(("x", "y", "z", "f_dc_0", "f_dc_1", "f_dc_2", "opacity"), (-1.0, 1.0)),
        **{f"scale_{axis}": np.log([0.4 / 128, 1.6 / 128]) for axis in range(3)},
        **{f"rot_{index}": (-1.0, 1.0) for index in range(4)},
    }
    columns = {name: generator.uniform(*limits, count) for name, limits in ranges.items()}
    write_ply(path, columns, None)


def measure_seconds(action: Callable[[], object]) -> float:
    start = perf_counter()
    action()
    return perf_counter() - start


def main(count: int, resolution: int, prints_profile: bool) -> None:
    luxar_blender.register()
    from luxar_blender.blender.common.evaluation import evaluate_depsgraph
    from luxar_blender.blender.proxies import data, update_proxies

    with tempfile.TemporaryDirectory() as directory:
        write_splats(path := Path(directory, "splats.ply"), count)
        with luxar_blender.open(path) as opened:
            scene, root = opened.blender, opened.root
            scene.render.engine = "CYCLES"
            for obj in root.blender.children_recursive:
                obj.luxar.blending_mode = "additive"
            root.proxy_enabled, root.proxy_resolution = True, resolution

            def update() -> None:
                update_proxies(scene, evaluate_depsgraph(scene))

            def change_and_update() -> None:
                root.intensity *= 1.1
                update()

            first = measure_seconds(update)
            changed = statistics.median(measure_seconds(change_and_update) for _ in range(REPEATS))
            (file,) = data.get_cache_directory().iterdir()
            unchanged = statistics.median(measure_seconds(update) for _ in range(REPEATS))
            print(f"{count:,} splats, {resolution} voxels, {file.stat().st_size >> 20} MiB")
            print(f"first update, with reading and compiling: {1000 * first:.0f} ms")
            print(f"changed: {1000 * changed:.0f} ms (target {1000 * TARGET_SECONDS:.0f} ms)")
            print(f"unchanged: {1000 * unchanged:.2f} ms")
            if prints_profile:
                with cProfile.Profile() as profile:
                    change_and_update()
                pstats.Stats(profile).sort_stats("tottime").print_stats(12)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1_000_000)
    parser.add_argument("--resolution", type=int, default=256)
    parser.add_argument("--profile", action="store_true")
    arguments = parser.parse_args()
    main(arguments.count, arguments.resolution, arguments.profile)
