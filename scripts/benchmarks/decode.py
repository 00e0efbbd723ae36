"""Time the reader beside Luxar's own, on a directory of benchmark stores.

python -m scripts.benchmarks.decode DIRECTORY
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import luxar
import numpy as np

from luxar_blender.core.geometry import Geometry
from luxar_blender.store.pieces import pieces
from luxar_blender.store.scene import open_store
from luxar_blender.store.streaming.cache import SliceCache, get_geometry_bytes

SMALL_NODES = 2000


def measure_seconds(action: Callable[[], object], repeats: int = 1) -> float:
    """Return the shortest of some runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def read_with_addon(path: Path) -> list[Geometry]:
    store = open_store(path)
    leaves = [
        p.leaf for node in store.objects() for p in pieces(node, store.initial_slice.displayed)
    ]
    return [*SliceCache().fetch(map(store.build_query, leaves)).result().values()]


def read_with_luxar(path: Path) -> None:
    scene = luxar.LuxarScene.load(path)
    for node in scene.nodes:
        getattr(scene, f"get_{node['type']}")(node["name"])


def print_result(label: str, measurement: str, target: str) -> None:
    print(f"{label:44}{measurement:>44}   {target}", flush=True)


def compare_readers(path: Path) -> None:
    addon_seconds, luxar_seconds = (
        measure_seconds(partial(read_with_addon, path), 4),
        measure_seconds(partial(read_with_luxar, path)),
    )
    tracemalloc.start()
    size = sum(map(get_geometry_bytes, read_with_addon(path)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    speedup = luxar_seconds / addon_seconds
    measurement = f"{addon_seconds * 1e3:.0f} ms, {speedup:.1f}x Luxar, peak {peak / size:.2f}x"
    print_result(path.name, measurement, "< 300 ms, > 2x, < 2x")


def measure_playback(path: Path) -> None:
    store = open_store(path)
    (leaf,) = store.root.children
    name = store.dimensions[store.initial_slice.hidden[0]].name
    count = store.dimensions[store.initial_slice.hidden[0]].step_count
    steps = [store.build_query(leaf, store.slice({name: step})) for step in range(count)]
    median = statistics.median(measure_seconds(step.read) for step in steps)
    print_result(f"{path.name}: one step", f"{median * 1e3:.1f} ms", "< 16 ms")
    cache = SliceCache()

    def run_first_pass() -> None:
        for index, step in enumerate(steps):
            cache.prefetch([upcoming] for upcoming in steps[index : index + 5])
            cache.get(step)

    print_result(
        "  first pass, reading ahead",
        f"{count / measure_seconds(run_first_pass):.0f} steps/s",
        "> 60",
    )


def measure_many_nodes(directory: Path) -> None:
    """Compiling thousands of nodes takes minutes, so one node's files are repeated."""
    path = directory / "nodes.luxar.zarr"
    rng = np.random.default_rng(0)
    with luxar.LuxarZarrCompiler(path) as compiler:
        scene = compiler.create_scene(luxar.Dimensions([*map(luxar.Dimension, "xyz")]))
        values = rng.random((3, 500, 3), np.float32)
        scene.add_points("node", values[0], colors=values[1], radii=values[2, :, 0] + 0.1)
    root = json.loads((path / "zarr.json").read_text())
    documents = root["consolidated_metadata"]["metadata"]
    first = dict(documents)
    for name in (f"node{number}" for number in range(1, SMALL_NODES)):
        shutil.copytree(path / "node", path / name, copy_function=os.link)
        documents |= {key.replace("node", name): value for key, value in first.items()}
    (path / "zarr.json").write_text(json.dumps(root))
    print_result(
        f"{SMALL_NODES} nodes: open",
        f"{measure_seconds(partial(open_store, path), 2) * 1e3:.0f} ms",
        "",
    )
    print_result(
        "  open and read", f"{measure_seconds(partial(read_with_addon, path), 2) * 1e3:.0f} ms", ""
    )


def main() -> None:
    luxar.set_verbosity("silent")
    for path in sorted(Path(sys.argv[1]).glob("*.luxar.zarr")):
        (measure_playback if open_store(path).initial_slice.hidden else compare_readers)(path)
    with tempfile.TemporaryDirectory() as directory:
        measure_many_nodes(Path(directory))


if __name__ == "__main__":
    main()
