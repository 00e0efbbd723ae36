"""Time the Python of a viewport redraw, with 10 nodes and with 1,000.

python -m scripts.benchmarks.redraw

A viewport's own pane draws offscreen, in full quality. Times are those for which Python's thread
computes, which leaves out a software renderer's threads. "Scene" is the part before the renderer:
following the change and gathering the items.
"""

import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bpy
import gpu
import luxar
import numpy as np

import luxar_blender
from luxar_blender.blender.common.headless import start_gpu
from luxar_blender.blender.sync.scene_sync import SceneSync

from .viewport import Viewport

TARGETS_MS = {10: 2, 1000: 10}
SIZE = 640, 360
REPEATS = 21


class TimedSceneSync(SceneSync):
    update_seconds = sync_seconds = 0.0

    def record_updates(self, depsgraph: Any) -> None:
        start = time.thread_time()
        super().record_updates(depsgraph)
        self.update_seconds = time.thread_time() - start

    def sync_items(self, *arguments: Any) -> Any:
        start = time.thread_time()
        items = super().sync_items(*arguments)
        self.sync_seconds = time.thread_time() - start
        return items


def write_store(path: Path, nodes: int) -> None:
    """Write one node with Luxar and copy it, which is much quicker than writing them all."""
    rng = np.random.default_rng(0)
    luxar.set_verbosity("silent")
    with luxar.LuxarZarrCompiler(path) as compiler:
        scene = compiler.create_scene(luxar.Dimensions([*map(luxar.Dimension, "xyz")]))
        scene.add_points("0", rng.normal(size=(20, 3)).astype("f4"), radii=0.01)
    for index in range(1, nodes):
        shutil.copytree(path / "0", path / str(index))
    root = json.loads((path / "zarr.json").read_text())
    del root["consolidated_metadata"]
    (path / "zarr.json").write_text(json.dumps(root))


def measure_redraws(path: Path) -> dict[str, tuple[float, float]]:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    bpy.ops.import_scene.luxar(filepath=str(path))
    scene, scene_sync = bpy.context.scene, TimedSceneSync(is_interactive=True)
    viewport = Viewport(scene_sync, SIZE)
    bpy.app.handlers.depsgraph_update_post.append(lambda _, each: scene_sync.record_updates(each))

    def redraw(change: Callable[[float], None], value: float) -> tuple[float, float]:
        scene_sync.update_seconds = 0.0
        change(value)
        viewport.depsgraph.update()
        start = time.thread_time()
        viewport.draw()
        total_seconds = time.thread_time() - start
        return (
            scene_sync.update_seconds + scene_sync.sync_seconds,
            scene_sync.update_seconds + total_seconds,
        )

    def set_root_gain(value: float) -> None:
        scene.objects["a"].luxar.intensity = value

    changes: dict[str, Callable[[float], None]] = {
        "nothing": lambda _: None,
        "orbit": lambda _: viewport.turn(),
        "exposure": lambda value: setattr(scene.luxar, "exposure", value),
        "one node's gain": lambda value: setattr(scene.objects["0"].luxar, "intensity", value),
        "the root's gain": set_root_gain,
        "the same, all unlike": set_root_gain,
    }
    results = {}
    for name, change in changes.items():
        if name.endswith("all unlike"):
            for index, obj in enumerate(scene.objects["a"].children):
                obj.luxar.gamma = 1 + index / 1000
        times = [redraw(change, 1 + step / REPEATS) for step in range(REPEATS)]
        sync_seconds, total_seconds = (
            1000 * statistics.median(each) for each in zip(*times, strict=True)
        )
        results[name] = sync_seconds, total_seconds
    return results


def main() -> None:
    start_gpu()
    luxar_blender.register()
    print(gpu.platform.renderer_get())
    print(f"{'nodes':>6}  {'change':<22}{'scene ms':>10}{'redraw ms':>11}{'target':>8}")
    for nodes, target in TARGETS_MS.items():
        with tempfile.TemporaryDirectory() as directory:
            write_store(path := Path(directory, "a.luxar.zarr"), nodes)
            for name, (sync_seconds, total_seconds) in measure_redraws(path).items():
                print(
                    f"{nodes:>6}  {name:<22}{sync_seconds:>10.2f}{total_seconds:>11.2f}{target:>8}"
                )


if __name__ == "__main__":
    main()
