"""Play a large time-lapse once, reading included, and print the time of a step and its stages.

python -m scripts.benchmarks.time_step STORE [--viewport] [--size WxH]
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import bpy

from luxar_blender.blender.data.loading import store_registry
from luxar_blender.blender.dimensions import timeline
from luxar_blender.blender.sync.scene_sync import SceneSync

from .timelapse import open_scene, play_steps
from .viewport import Viewport


def play_in_viewport(size: tuple[int, int]) -> Iterator[tuple[float, float]]:
    """As `play_steps`. A viewport would skip a slice that is late, so this waits for each."""
    scene, scene_sync = bpy.context.scene, SceneSync(is_interactive=True)
    timeline.bind_dimension(scene, "t")
    viewport = Viewport(scene_sync, size)
    bpy.app.handlers.frame_change_post.append(lambda _, graph: scene_sync.record_updates(graph))
    for frame in range(scene.frame_start, scene.frame_end + 1):
        start = time.perf_counter()
        scene.frame_set(frame)
        scene_sync.sync_items(viewport.depsgraph)
        while scene_sync.is_loading:
            time.sleep(0.001)
            store_registry.poll_tasks()
            scene_sync.sync_items(viewport.depsgraph)
        sync_end = time.perf_counter()
        viewport.draw()
        yield 1000 * (time.perf_counter() - start), 1000 * (sync_end - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--viewport", action="store_true")
    parser.add_argument("--size", default="1920x1080", metavar="WxH")
    parser.add_argument("--pause", type=float, default=1, help="seconds from opening to playing")
    arguments = parser.parse_args()
    width, height = map(int, arguments.size.split("x"))
    final_renderer = open_scene(arguments.store, (width, height))
    time.sleep(arguments.pause)

    from luxar_blender.render.resources import uploads

    upload_times, ensure_uploaded = [], uploads.ensure_uploaded

    def time_upload(*geometries: object) -> object:
        start, result = time.perf_counter(), ensure_uploaded(*geometries)
        upload_times.append(1000 * (time.perf_counter() - start))
        return result

    player = play_in_viewport((width, height)) if arguments.viewport else play_steps(final_renderer)
    with patch.object(uploads, "ensure_uploaded", time_upload):
        _, *rows = player  # the first slice was read on opening
    steps, waits = zip(*rows, strict=True)
    print(
        f"{arguments.store.name}: a step takes {statistics.mean(steps):.1f} ms "
        f"(median {statistics.median(steps):.1f}, slowest {max(steps):.0f}; target 25), of which "
        f"Blender and waiting for the slice {statistics.mean(waits):.1f} "
        f"and uploading {sum(upload_times) / len(steps):.1f}"
    )
    print("Each step:", *(f"{step:.0f}" for step in steps))


if __name__ == "__main__":
    main()
