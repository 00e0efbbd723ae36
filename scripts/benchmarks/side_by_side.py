"""Time Luxar's viewer and this add-on on each store of a directory, and print the ratios.

Each side opens the store in a new process and draws an orbit, waiting for the GPU in each frame.
Stores whose names end in `-4k` are drawn at twice the size. With `--gsplat`, the peer is that
package's CUDA rasteriser instead, on the stores and arrays that `make_capture.py` writes.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
VIEWER = ROOT.parent / "shared/reference/viewer.py"
GSPLAT = VIEWER.with_name("time_gsplat.py")

FRAME_TARGETS = {
    "points-small-5m": (15, 3),
    "points-large-1m": (15, 2),
    "gsplats-additive-1m": (15, 2),
    "gsplats-normal-1m": (10, 2),
    "gsplats-volumetric-1m": (10, 2),
    "lines-1m": (8, 2),
    "mesh-1m": (2, 1.5),
}
"""How many times faster than the viewer, on a graphics card and on llvmpipe. Elsewhere: 1."""
OPENING_TARGETS = (4, 3)
GSPLAT_TARGETS = {("capture-1m", "1920x1080"): 1.5}
"""How many times faster than gsplat. Elsewhere: 2."""


def run_benchmark(*command: object, python: str = sys.executable) -> dict[str, Any]:
    command_line = [python, *map(str, command)]
    process = subprocess.run(command_line, capture_output=True, text=True, cwd=ROOT)
    if process.returncode:
        raise ChildProcessError(process.stderr.strip().splitlines()[-1])
    return json.loads(next(line for line in process.stdout.splitlines()[::-1] if line[:1] == "{"))


def format_cells(viewer: float | None, ours: float, target: float) -> str:
    if viewer is None:
        return f"{ours:.2f} |"
    missed = "" if viewer / ours >= target else f" (target {target}x)"
    return f"{ours:.2f} | {viewer / ours:.1f}x{missed}"


def measure_row(store: Path, arguments: argparse.Namespace) -> str:
    name = store.name.partition(".")[0]
    size = "3840x2160" if name.endswith("-4k") else "1920x1080"
    common = (store.resolve(), "--size", size, "--frames", arguments.frames)
    ours, sprites = (
        run_benchmark("-m", "luxar_blender.cli", "bench", *common, "--path", path)
        for path in ("auto", "sprites")
    )
    try:
        viewer = run_benchmark(
            arguments.viewer.resolve(), "time", *common, "--angle", arguments.angle
        )
    except ChildProcessError as error:
        print(f"The viewer failed on {name}: {error}", file=sys.stderr)
        viewer = {}
    software = "llvmpipe" in ours["renderer"]
    frame_target = FRAME_TARGETS.get(name, (1, 1))[software]
    opening_target = OPENING_TARGETS[software] if name in FRAME_TARGETS else 1
    frame, opening = viewer.get("median_ms"), viewer.get("load_s")
    columns = (
        frame,
        format_cells(frame, ours["median_ms"], frame_target),
        format_cells(frame, sprites["median_ms"], 1),
        opening,
        format_cells(opening, ours["load_s"], opening_target),
    )
    return f"| {name} | {' | '.join(str(column or '') for column in columns)} |"


def measure_gsplat_row(arrays: Path, size: str, arguments: argparse.Namespace) -> str:
    options = ("--size", size, "--frames", arguments.frames)
    store = arrays.resolve().with_suffix(".luxar.zarr")
    ours = run_benchmark("-m", "luxar_blender.cli", "bench", store, *options)["median_ms"]
    peer = run_benchmark(GSPLAT, arrays.resolve(), *options, python=arguments.gsplat)["median_ms"]
    target = GSPLAT_TARGETS.get((arrays.stem, size), 2)
    return f"| {arrays.stem} | {size} | {peer} | {format_cells(peer, ours, target)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--viewer", type=Path, default=VIEWER, help="the script that times it")
    parser.add_argument("--only", default="*", metavar="GLOB")
    parser.add_argument("--frames", type=int, default=30)
    parser.add_argument("--angle", default="gl-egl", help="the browser's graphics backend")
    parser.add_argument("--gsplat", metavar="PYTHON", help="an interpreter that has gsplat")
    arguments = parser.parse_args()
    if arguments.gsplat:
        print("| Scene | Size | gsplat, ms | Ours, ms | Faster |\n" + "|---" * 5 + "|")
        for arrays in sorted(arguments.directory.glob(f"{arguments.only}.npz")):
            for size in ("1920x1080", "3840x2160"):
                print(measure_gsplat_row(arrays, size, arguments), flush=True)
        return
    frames = "Viewer, ms | Ours, ms | Faster | Sprite path, ms | Faster"
    print(f"| Scene | {frames} | Viewer opens, s | Ours, s | Faster |")
    print("|---" * 9 + "|")
    for store in sorted(arguments.directory.glob(f"{arguments.only}.luxar.zarr*")):
        print(measure_row(store, arguments), flush=True)


if __name__ == "__main__":
    main()
