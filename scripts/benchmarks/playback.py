"""Play time-lapses of several make-ups once through, in Luxar's viewer and here.

The stores are written to DIRECTORY if they are not there. A step includes reading and one frame.
"""

import argparse
import runpy
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import luxar
import numpy as np

from .make_corners import rng, sample_colors, sample_positions
from .side_by_side import VIEWER, run_benchmark

STEPS = 24
_PLAY_IN_VIEWER = """async (steps) => {
  const { app } = window.__luxarDebug, start = performance.now();
  for (let time = 1; time < steps; time++) {
    app.setDimensionValue(3, time);
    await app.awaitDimensionUpdate();
    await oracle.orbit({ frames: 1, degrees: 0, exactSort: true });
  }
  return (performance.now() - start) / (steps - 1);
}"""


def get_positions_at(positions: np.ndarray, time: int) -> np.ndarray:
    moved = positions + 0.02 * time * np.sin(positions[:, [1, 2, 0]])
    return np.column_stack([moved, np.full(len(positions), time)]).astype("f4")


def animate_positions(positions: np.ndarray) -> np.ndarray:
    return np.concatenate([get_positions_at(positions, time) for time in range(STEPS)])


def parts(scene: Any) -> None:
    count = 100_000 * STEPS
    factors = 0.02 * rng.uniform([0.4, -0.5, 0.4, -0.5, -0.5, 0.4], 1, (count, 6))
    factors = np.hstack([factors, np.tile([0, 0, 0, 0.1], (count, 1))]).astype("f4")
    look = {"blending_mode": "volumetric", "colormap": "viridis"}
    amplitudes, partition = rng.uniform(0.2, 1, count).astype("f4"), {"max_elements": 100_000}
    scene.add_gsplats(
        "parts",
        animate_positions(sample_positions(100_000)),
        amplitudes,
        factors,
        partition=partition,
        **look,
    )


def surface(scene: Any, rows: int = 224, name: str = "surface", **attrs: Any) -> None:
    u, v = np.mgrid[:rows, :rows].reshape(2, -1) * np.pi / (rows - 1)
    sphere = np.column_stack([np.sin(u) * np.cos(2 * v), np.sin(u) * np.sin(2 * v), np.cos(u)])
    corners = np.arange(STEPS * rows**2, dtype="u4").reshape(STEPS, rows, rows)[:, :-1, :-1]
    faces = corners.reshape(-1, 1) + np.uint32([0, rows, rows + 1, 0, rows + 1, 1])
    vertices = animate_positions(sphere * attrs.pop("size", 4) + attrs.pop("at", 0))
    normals = np.tile(sphere, (STEPS, 1)).astype("f4")
    scene.add_mesh(name, vertices, faces.reshape(-1, 3), normals, [0, 1, 2], **attrs)


def cells(scene: Any) -> None:
    for index, centre in enumerate(sample_positions(100)):
        surface(scene, 16, f"m{index}", at=centre, size=0.2, blending_mode="normal", opacity=0.5)


def tracks(scene: Any) -> None:
    heads = sample_positions(5000)
    trails = heads[:, None] + np.cumsum(
        sample_positions(100_000, 0.05).reshape(5000, 20, 3), axis=1
    )
    vertices = animate_positions(trails.reshape(-1, 3))
    starts = np.arange(len(vertices), dtype="u4").reshape(-1, 20)[:, :-1].reshape(-1, 1)
    links = {"indices": starts + np.uint32([0, 1]), "line_type": "indexed"}
    scene.add_lines("trails", vertices, 0.01, sample_colors(len(vertices)), **links)
    scene.add_points("heads", animate_positions(heads), sample_colors(5000 * STEPS), 0.05)


def node_per_time(scene: Any) -> None:
    for time, channel in np.ndindex(STEPS, 3):
        positions = get_positions_at(sample_positions(33_000), time)
        scene.add_points(
            f"t{time}c{channel}", positions, sample_colors(33_000), 0.01, extend_to_all=[]
        )


LAPSES: list[Callable[[Any], None]] = [parts, surface, cells, tracks, node_per_time]


def write_store(build: Callable[[Any], None], store: Path) -> None:
    time = luxar.Dimension("t", range=(0, STEPS - 1), step=1, display=False, discrete=True)
    luxar.set_verbosity("silent")
    with luxar.LuxarZarrCompiler(store) as compiler:
        build(compiler.create_scene(luxar.Dimensions([*map(luxar.Dimension, "xyz"), time])))


def measure_playback(store: Path, size: tuple[int, int]) -> None:
    from . import timelapse

    _, *steps = (step for step, _ in timelapse.play_steps(timelapse.open_scene(store, size)))
    print(f'{{"ms": {statistics.mean(steps)}}}')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--size", default="1920x1080", metavar="WxH")
    parser.add_argument("--play", action="store_true", help="only time this one store, here")
    arguments = parser.parse_args()
    width, height = map(int, arguments.size.split("x"))
    if arguments.play:
        measure_playback(arguments.directory, (width, height))
        return
    print("| Scene | Viewer, ms a step | Ours, ms | Faster |\n|---|---|---|---|")
    for build in LAPSES:
        store = arguments.directory.resolve() / f"{build.__name__}.luxar.zarr"
        if not store.exists():
            write_store(build, store)
        ours = run_benchmark("-m", __spec__.name, store, "--play", "--size", arguments.size)["ms"]
        with (
            runpy.run_path(str(VIEWER))["launch"]("gl-egl") as browser,
            browser.open(store, (width, height), intercept=False) as (page, _),
        ):
            viewer = page.evaluate(_PLAY_IN_VIEWER, STEPS)
        print(
            f"| {build.__name__} | {viewer:.0f} | {ours:.1f} | {viewer / ours:.1f}x |", flush=True
        )


if __name__ == "__main__":
    main()
