"""Write scenes that stress a renderer in ways that the usual benchmarks do not."""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import luxar
import numpy as np

rng = np.random.default_rng(8)


def sample_positions(count: int, radius: float = 5.0) -> np.ndarray:
    return (rng.normal(size=(count, 3)) * radius / 2.5).astype("f4")


def sample_colors(count: int) -> np.ndarray:
    return rng.uniform(0.1, 1, (count, 3)).astype("f4")


def add_points(parent: Any, count: int, size: float, name: str = "points", **attrs: Any) -> None:
    radii = (size * rng.uniform(0.5, 1.5, count)).astype("f4")
    parent.add_points(
        name, attrs.pop("at", sample_positions(count)), sample_colors(count), radii, **attrs
    )


def add_splats(parent: Any, count: int, size: float, name: str = "splats", **attrs: Any) -> None:
    factors = (size * rng.uniform([0.4, -0.5, 0.4, -0.5, -0.5, 0.4], 1, (count, 6))).astype("f4")
    amplitudes = rng.uniform(0.2, 1, count).astype("f4")
    centres = attrs.pop("at", sample_positions(count))
    parent.add_gsplats(name, centres, amplitudes, factors, sample_colors(count), **attrs)


def add_long_lines(parent: Any, count: int) -> None:
    ends = sample_positions(2 * count, 12)
    parent.add_lines(
        "lines", ends, 0.01, sample_colors(2 * count), line_type="segments", intensity=0.002
    )


def add_polyline(parent: Any, count: int) -> None:
    path = (5 * np.sin(np.cumsum(rng.normal(0, 0.01, (count, 3)), axis=0))).astype("f4")
    parent.add_lines(
        "lines", path, 0.02, sample_colors(count), line_type="polyline", blending_mode="normal"
    )


def add_tube(parent: Any, count: int, name: str = "tube", image: int = 0, **attrs: Any) -> None:
    """A wavy tube that winds through itself, so that most pixels see several layers."""
    rows = round((count / 16) ** 0.5)
    u, v = np.mgrid[: 8 * rows, :rows] * 2 * np.pi / np.array([8 * rows, rows])[:, None, None]
    girth = 1.2 + 0.15 * np.sin(40 * u) * np.cos(5 * v)
    ring = 4 + 1.5 * np.cos(3 * u) + girth * np.cos(v)
    height = 2 * np.sin(3 * u) + girth * np.sin(v)
    grid = np.stack([ring * np.cos(2 * u), height, ring * np.sin(2 * u)], -1).reshape(-1, 3)
    a = np.arange(u.size, dtype="u4").reshape(u.shape)
    b, c, d = np.roll(a, -1, 1), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 0)
    faces = np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
    if image:
        attrs["uvs"] = (np.stack([4 * u, v], -1).reshape(-1, 2) / (2 * np.pi)).astype("f4")
        attrs["texture"] = rng.integers(0, 256, (image, image, 3), np.uint8)
    else:
        attrs["colors"] = (0.55 + 0.45 * np.sin(grid)).astype("f4")
    vertices = grid * attrs.pop("size", 1) + attrs.pop("at", 0)
    parent.add_mesh(name, vertices.astype("f4"), faces, **attrs)


def add_many_meshes(parent: Any, count: int) -> None:
    for index, centre in enumerate(sample_positions(count)):
        add_tube(
            parent, 1000, f"m{index}", at=centre, size=0.08, blending_mode="normal", opacity=0.5
        )


def add_mesh_and_splats(parent: Any, count: int) -> None:
    add_tube(parent, count // 10)
    add_splats(parent, count, 0.02, blending_mode="normal")


def add_many_nodes(parent: Any, count: int) -> None:
    for index, centre in enumerate(sample_positions(count)):
        add = (add_points, add_splats)[index % 2]
        mode = ("additive", "normal", "volumetric")[index % 3]
        add(
            parent,
            100,
            0.03,
            f"n{index}",
            at=centre + sample_positions(100, 0.3),
            blending_mode=mode,
        )


def add_cells(parent: Any, count: int, modes: tuple[str, str, str], skin: float = 1) -> None:
    """Each has a skin, spots and a track, so that kinds and modes alternate in the draw order."""
    for index, centre in enumerate(sample_positions(count)):
        add_tube(
            parent, 400, f"m{index}", at=centre, size=0.05, blending_mode=modes[0], opacity=skin
        )
        add_points(
            parent,
            200,
            0.01,
            f"p{index}",
            at=centre + sample_positions(200, 0.3),
            blending_mode=modes[1],
        )
        track = centre + np.cumsum(sample_positions(30, 0.1), axis=0)
        parent.add_lines(f"l{index}", track, 0.005, line_type="polyline", blending_mode=modes[2])


def add_sections(parent: Any, count: int) -> None:
    """Translucent images, each with its spots."""
    for index, centre in enumerate(sample_positions(count)):
        look = {"blending_mode": "normal", "opacity": 0.5}
        add_tube(parent, 400, f"m{index}", image=64, at=centre, size=0.08, **look)
        add_points(parent, 300, 0.01, f"p{index}", at=centre + sample_positions(300, 0.3), **look)


def add_splats_and_axes(parent: Any, count: int) -> None:
    add_splats(parent, count, 0.02)
    parent.add_lines("axes", sample_positions(24, 10), 0.01, line_type="segments")
    add_points(parent, 50, 0.1)


def add_lod_tree(parent: Any, count: int, depth: int = 5, centre: Any = 0, **attrs: Any) -> None:
    """At each depth, a coarse cloud stands in for two halves that are trees in turn."""
    group = parent.add_lod_group(f"lod{len(parent.children)}", selector="screen-area", **attrs)
    reach = np.float32(5 * 0.75 ** (5 - depth))
    add_points(
        group, 500, 0.05, "coarse", at=centre + sample_positions(500, reach), coverage_fraction=0.0
    )
    if not depth:
        add_points(
            group, count, 0.01, at=centre + sample_positions(count, reach), coverage_fraction=0.01
        )
        return
    halves = group.add_partition_group(
        "halves", display_type="points", max_elements=count, coverage_fraction=0.01
    )
    for side in (-0.5, 0.5):
        shift = np.roll(np.array([side, 0, 0], "f4"), depth) * reach
        add_lod_tree(halves, count // 2, depth - 1, centre + shift)


@dataclass(frozen=True)
class Corner:
    build: Callable[..., None]
    count: int
    eye: tuple[float, float, float] = (4, 5, 15)
    config: dict[str, Any] = field(default_factory=dict)
    suffix: str = ""


EFFECTS = {"cinematic_mode": True, "fxaa_enabled": True, "bloom_strength": 0.2}
CORNERS = {
    "inside": Corner(
        partial(add_splats, size=0.02, blending_mode="normal"), 500_000, (0.2, 0.1, 0.5)
    ),
    "few-pixels": Corner(partial(add_points, size=0.02), 1_000_000, (400, 500, 4000)),
    "few-pixels-normal": Corner(
        partial(add_splats, size=0.02, blending_mode="normal"), 500_000, (400, 500, 4000)
    ),
    "huge-splats": Corner(partial(add_splats, size=1.2, intensity=0.001), 2000),
    "long-lines": Corner(add_long_lines, 20_000),
    "normal-lines": Corner(add_polyline, 300_000),
    "many-nodes": Corner(add_many_nodes, 2000),
    "lod-tree": Corner(add_lod_tree, 500_000),
    "max": Corner(partial(add_points, size=0.03, blending_mode="max"), 500_000),
    "opaque": Corner(partial(add_splats, size=0.025, blending_mode="opaque"), 500_000),
    "max-mesh": Corner(partial(add_tube, blending_mode="max"), 500_000),
    "glassy-mesh": Corner(partial(add_tube, blending_mode="normal", opacity=0.4), 500_000),
    "glowing-mesh": Corner(partial(add_tube, blending_mode="additive", opacity=0.3), 20_000),
    "textured-mesh": Corner(partial(add_tube, image=1024), 20_000),
    "many-meshes": Corner(add_many_meshes, 300),
    "cells": Corner(partial(add_cells, modes=("normal",) * 3, skin=0.4), 200),
    "cells-opaque": Corner(partial(add_cells, modes=("opaque",) * 3), 200),
    "cells-max": Corner(partial(add_cells, modes=("additive", "max", "luminous"), skin=0.2), 200),
    "sections": Corner(add_sections, 60),
    "boxed": Corner(add_splats_and_axes, 500_000),
    "msaa": Corner(add_mesh_and_splats, 500_000, config={"msaa_enabled": True}),
    "effects-4k": Corner(partial(add_splats, size=0.02, intensity=0.3), 500_000, config=EFFECTS),
    "zip": Corner(partial(add_points, size=0.01, intensity=0.1), 1_000_000, suffix=".zip"),
    "tiny": Corner(partial(add_points, size=0.1), 1000),
}


def write_scene(name: str, directory: Path, scale: float) -> str:
    corner = CORNERS[name]
    camera = luxar.CameraConfig(position=corner.eye, target=(0, 0, 0), fov=40)
    luxar.set_verbosity("silent")
    with luxar.LuxarZarrCompiler(directory / f"{name}.luxar.zarr{corner.suffix}") as compiler:
        dimensions = luxar.Dimensions([luxar.Dimension(axis) for axis in "xyz"])
        scene = compiler.create_scene(
            dimensions, luxar.ViewerConfig(camera=camera, **corner.config)
        )
        corner.build(scene, round(corner.count * scale))
    return name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the element counts")
    parser.add_argument("--only", default="*", metavar="GLOB")
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    job = partial(write_scene, directory=arguments.directory, scale=arguments.scale)
    # A process for each, so that every scene starts from the same random numbers.
    with ProcessPoolExecutor(max_tasks_per_child=1) as pool:
        for name in pool.map(job, [name for name in CORNERS if fnmatch(name, arguments.only)]):
            print(name, flush=True)


if __name__ == "__main__":
    main()
