"""Compare splat captures with gsplat's rasteriser and with Blender 5.3's PLY importer.

    python scripts/benchmarks/captures.py OUTPUT --gsplat-python python3 --blender-python PYTHON

The captures are synthetic, with harmonics of degree 3. Each measurement runs this file in a new
process: `--gsplat-python` needs torch and gsplat, and `--blender-python` needs bpy 5.3. A peer that
fails is reported and skipped. OUTPUT receives the pictures.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
PROPERTY_COUNTS = {"f_dc": 3, "f_rest": 45, "opacity": 1, "scale": 3, "rot": 4}
"""After x, y, z, nx, ny and nz, as the reference implementation writes them."""
EYE, TARGET, FOV, NEAR = np.array([0, -1.6, -4.5]), np.array([0, -0.6, 0]), 50, 0.2
"""In the file's axes: Y is down."""
SIDES = (0, 120, 240)
WARM_UP_FRAMES = 3
MIN_PSNR, MIN_FRAME_RATIO, MIN_OPENING_RATIO = 35, 1, 3


def make_rows(count: int, total_count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return flat splats of log-normal size on spheres, on the ground and on a distant dome."""
    spheres = np.random.default_rng(0).normal((0, -0.7, 1.5, 0.35), (2.2, 0.35, 1.6, 0.1), (60, 4))
    rows = rng.standard_normal((count, 6 + sum(PROPERTY_COUNTS.values())), np.float32)
    directions = rows[:, :3] / np.linalg.norm(rows[:, :3], axis=1, keepdims=True)
    sphere, surface = spheres[rng.integers(60, size=count)], rng.random((count, 1))
    dome = directions * rng.uniform(15, 30, (count, 1))
    dome[:, 1] = -np.abs(dome[:, 1])
    ground = rng.standard_t(3, (count, 3)) * (3, 0.004, 3)
    objects = sphere[:, :3] + directions * sphere[:, 3:]
    rows[:, :3] = positions = np.select([surface < 0.45, surface < 0.8], [objects, ground], dome)
    rows[:, 6:9] = np.sin(2 * positions + (0, 2, 4)) + 0.3 * rows[:, 6:9]
    rows[:, 9:54] *= 0.08
    rows[:, 54] = 3 * rows[:, 54] - 0.5
    distances = np.linalg.norm(positions, axis=1, keepdims=True)
    sizes = 0.004 * (1e6 / total_count) ** 0.25 * (1 + distances / 2.5) * (1, 1, 0.2)
    rows[:, 55:58] = np.log(sizes) + 0.5 * rows[:, 55:58] + 0.8 * rows[:, 3:4]
    rows[:, 3:6] = 0
    return rows


def write_capture(path: Path, count: int) -> Path:
    names = ["x", "y", "z", "nx", "ny", "nz"]
    for name, width in PROPERTY_COUNTS.items():
        names += [f"{name}_{index}" for index in range(width)] if width > 1 else [name]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {count}"]
    header += [*(f"property float {name}" for name in names), "end_header", ""]
    rng = np.random.default_rng(1)
    with path.open("wb") as file:
        file.write("\n".join(header).encode())
        for start in range(0, count, 1 << 18):
            make_rows(min(count - start, 1 << 18), count, rng).tofile(file)
    return path


def compute_view_matrix(degrees: float) -> NDArray[np.float64]:
    """Return the matrix from the file's axes to an orbiting camera's right, down and forward."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    back = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]) @ (EYE - TARGET)
    right = np.cross(back, (0, 1, 0))
    axes = np.array([right, np.cross(right, back), -back])
    matrix = np.eye(4)
    matrix[:3, :3] = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    matrix[:3, 3] = -matrix[:3, :3] @ (TARGET + back)
    return matrix


def measure_orbit(
    arguments: argparse.Namespace,
    prepare_view: Callable[[NDArray[np.float64]], Any],
    draw_frame: Callable[[Any], Any],
    read_pixels: Callable[[Any], NDArray[np.uint8]],
) -> dict[str, float]:
    """Save the picture from each side, and time `draw_frame`, which must wait for the GPU."""
    pictures = [read_pixels(draw_frame(prepare_view(compute_view_matrix(side)))) for side in SIDES]
    np.save(arguments.capture.with_name(f"{arguments.worker}.npy"), pictures)
    times_ms = []
    for index in range(WARM_UP_FRAMES + arguments.frames):
        view, start = prepare_view(compute_view_matrix(index / 2)), perf_counter()
        draw_frame(view)
        times_ms.append(1000 * (perf_counter() - start))
    return {"frame_ms": statistics.median(times_ms[WARM_UP_FRAMES:])}


def measure_gsplat(arguments: argparse.Namespace) -> dict[str, float]:
    import torch
    from gsplat import rasterization

    content = arguments.capture.read_bytes().partition(b"end_header\n")[2]
    rows = torch.tensor(np.frombuffer(content, "<f4")).cuda()
    widths = [3, 3, *PROPERTY_COUNTS.values()]
    means, _, base, rest, logits, logs, quats = rows.view(-1, sum(widths)).split(widths, dim=1)
    colors = torch.cat([base[:, None], rest.reshape(-1, 3, 15).mT], dim=1)
    splats = [
        each.contiguous() for each in (means, quats, logs.exp(), logits[:, 0].sigmoid(), colors)
    ]
    width, height = arguments.size
    focal = height / 2 / math.tan(math.radians(FOV / 2))
    intrinsics = torch.tensor([[[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]]).cuda()

    def draw_frame(view: Any) -> Any:
        options = {"near_plane": NEAR, "sh_degree": 3, "packed": False}
        with torch.no_grad():
            image = rasterization(*splats, view, intrinsics, width, height, **options)[0][0]
        torch.cuda.synchronize()
        return image

    return measure_orbit(
        arguments,
        lambda matrix: torch.tensor(matrix[None]).float().cuda(),
        draw_frame,
        lambda image: (255 * image.clamp(0, 1)).round().byte().cpu().numpy(),
    )


def start_blender(size: list[int]) -> Any:
    """Return the scene of an empty file, with the GPU ready."""
    import bpy
    import gpu

    gpu.init()
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    scene = bpy.context.scene
    scene.render.resolution_x, scene.render.resolution_y = size
    return scene


def enable_add_on() -> None:
    sys.path.insert(0, str(ROOT))
    import luxar_blender

    luxar_blender.register()


def measure_frames(arguments: argparse.Namespace) -> dict[str, float]:
    from dataclasses import replace

    import bpy

    start_blender(arguments.size)
    enable_add_on()
    bpy.ops.import_scene.luxar(filepath=str(arguments.capture), scale="store")
    from luxar_blender.blender.rendering.final import FinalRenderer

    final = FinalRenderer()
    frame, config, output_settings = final.build_request(bpy.context.evaluated_depsgraph_get())
    (width, height), zoom = arguments.size, 1 / math.tan(math.radians(FOV / 2))
    projection = np.diag([zoom * height / width, zoom, -1, 0])  # without a far plane
    projection[2, 3], projection[3, 2] = -2 * NEAR, -1

    def prepare_frame(matrix: NDArray[np.float64]) -> Any:
        to_view = np.diag([1, -1, -1, 1]) @ matrix @ np.linalg.inv(frame.items[0].matrix)
        view = replace(frame.view, world_to_view=to_view, projection=projection, pixel_ratio=1)
        return replace(frame, view=view)

    def draw_frame(prepared: Any) -> Any:
        result = final.renderer.render(prepared, config, output_settings)
        result.wait_for_gpu()
        return result

    return measure_orbit(
        arguments, prepare_frame, draw_frame, lambda result: result.read_uint8()[..., :3].copy()
    )


def measure_opening(arguments: argparse.Namespace) -> dict[str, float]:
    """Time an import and F12: with this add-on, or with Blender's importer and one EEVEE sample."""
    import bpy
    from mathutils import Matrix

    scene = start_blender(arguments.size)
    if is_ours := arguments.worker == "opening":
        enable_add_on()
    start = perf_counter()
    if is_ours:
        bpy.ops.import_scene.luxar(filepath=str(arguments.capture), scale="store")
        to_world = np.array(scene.objects["splats"].matrix_world)
    else:
        bpy.ops.wm.ply_import(filepath=str(arguments.capture))
        if getattr(bpy.context.object.data, "type", None) != "GAUSSIAN_SPLAT":
            sys.exit(f"Blender {bpy.app.version_string} does not import splats")
        to_world, scene.eevee.taa_render_samples = np.array(bpy.context.object.matrix_world), 1
    import_seconds = perf_counter() - start
    bpy.ops.object.camera_add()
    scene.camera = camera = bpy.context.object
    pose = to_world @ np.linalg.inv(compute_view_matrix(0)) @ np.diag([1, -1, -1, 1])
    camera.matrix_world, camera.data.sensor_fit = Matrix(pose.tolist()), "VERTICAL"
    camera.data.angle_y, camera.data.clip_start = math.radians(FOV), NEAR
    bpy.ops.render.render()
    total_seconds = perf_counter() - start
    picture_path = arguments.output.resolve() / f"{arguments.worker}.png"
    bpy.data.images["Render Result"].save_render(str(picture_path))
    return {"import_s": import_seconds, "total_s": total_seconds}


WORKERS = {
    "frames": measure_frames,
    "gsplat": measure_gsplat,
    "opening": measure_opening,
    "blender": measure_opening,
}


def run_worker(python: str, worker: str, capture: Path) -> dict[str, float] | None:
    """Return a worker's result. Only a peer may fail."""
    command = [python, __file__, *sys.argv[1:], "--worker", worker, "--capture", str(capture)]
    process = subprocess.run(command, capture_output=True, text=True)
    if results := [line for line in process.stdout.splitlines() if line.startswith("{")]:
        return json.loads(results[-1])
    message = f"{worker} failed with status {process.returncode}:\n{process.stderr[-1000:]}"
    if worker in ("frames", "opening"):
        sys.exit(message)
    print(message, file=sys.stderr)
    return None


def format_result(value: float, target: float, unit: str) -> str:
    return f"{value:.1f}{unit}" + f" (MISSED: target {target}{unit})" * (value < target)


def compare_frames(arguments: argparse.Namespace, capture: Path) -> None:
    from PIL import Image

    ours = run_worker(sys.executable, "frames", capture)
    print(f"{capture.stem}: a frame takes {ours['frame_ms']:.2f} ms")
    pictures = [np.load(capture.with_name("frames.npy"))]
    if peer := run_worker(arguments.gsplat_python, "gsplat", capture):
        pictures.append(np.load(capture.with_name("gsplat.npy")))
        ratio = format_result(peer["frame_ms"] / ours["frame_ms"], MIN_FRAME_RATIO, "x")
        print(f"  gsplat takes {peer['frame_ms']:.2f} ms: {ratio}")
        for side, actual, expected in zip(SIDES, *pictures, strict=True):
            errors = (actual / 255 - expected / 255)[(actual | expected).any(axis=2)]
            psnr = float(-10 * np.log10(np.mean(errors**2)))
            print(f"  from {side} degrees: {format_result(psnr, MIN_PSNR, ' dB')}")
    sheet = np.hstack([np.vstack(sides) for sides in pictures])
    Image.fromarray(sheet).save(arguments.output / f"{capture.stem}.jpg", quality=90)


def compare_opening(arguments: argparse.Namespace, capture: Path) -> None:
    def measure_second_run(python: str, worker: str) -> dict[str, float] | None:
        """The first run fills the driver's shader cache."""
        return run_worker(python, worker, capture) and run_worker(python, worker, capture)

    ours = measure_second_run(sys.executable, "opening")
    template = "imports in {import_s:.2f} s, first frame after {total_s:.2f} s"
    print(f"{capture.stem}: {template.format_map(ours)}")
    if peer := measure_second_run(arguments.blender_python, "blender"):
        ratio = format_result(peer["total_s"] / ours["total_s"], MIN_OPENING_RATIO, "x")
        print(f"  Blender {template.format_map(peer)}: {ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--gsplat-python", default="python3")
    parser.add_argument("--blender-python", default=sys.executable)
    parser.add_argument("--frame-millions", type=float, nargs="*", default=[1, 6])
    parser.add_argument("--opening-millions", type=float, nargs="*", default=[6])
    parser.add_argument("--size", type=int, nargs=2, default=[1920, 1080])
    parser.add_argument("--frames", type=int, default=60)
    parser.add_argument("--worker", choices=WORKERS, help=argparse.SUPPRESS)
    parser.add_argument("--capture", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        print(json.dumps(WORKERS[arguments.worker](arguments)), flush=True)
        return
    arguments.output.mkdir(parents=True, exist_ok=True)
    sys.stdout.reconfigure(line_buffering=True)
    for millions in sorted({*arguments.frame_millions, *arguments.opening_millions}):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, f"capture-{millions:g}m.ply")
            capture = write_capture(path, round(1e6 * millions))
            if millions in arguments.frame_millions:
                compare_frames(arguments, capture)
            if millions in arguments.opening_millions:
                compare_opening(arguments, capture)


if __name__ == "__main__":
    main()
