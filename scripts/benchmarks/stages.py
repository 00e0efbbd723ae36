"""Time each shader of a frame, beside the time that moving its data alone would take.

The floor counts each byte that a stage must read or write once, at the rate measured here for a
plain copy; it assumes that no element is culled. Waiting after every dispatch adds a few
microseconds to each. `submission` is the CPU time from a frame's start to its first read-back.
"""

import statistics
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

import luxar_blender

REPEATS = 10
PIXELS = 1920 * 1080


def estimate_bytes_moved(
    shader: str, width: int, values: dict[str, Any], defines: dict[str, int]
) -> float:
    """Count what one dispatch cannot avoid."""
    capacity, phase = values.get("capacity", 0), values.get("PHASE", defines.get("PHASE"))
    match shader:
        case "project":
            read = 12 + 12 * defines["SPLATS"] + 24 * defines["LINES"]
            is_listed = values.get("overflow_index", -1) < 0
            return width * (read + is_listed * (16 * defines["STRIDE"] + 20))
        case "scan":
            return values["max_count"] * (4 + 4 * values["DOWNSWEEP"])
        case "radix_cooperative" | "radix_serial":
            return capacity * (8, 0, 16)[phase]
        case "emit_tile_pairs":
            return values["max_element_count"] * 20 + capacity * 8
        case "index_tile_pairs":
            return values["mask_stride"] * 32 * (24 + 4)
        case "blend_tiles":
            record_bytes = values["mask_stride"] * 32 * (12 + 16 * defines["STRIDE"])
            return 32 * PIXELS + record_bytes if values["front_segment_count"] else 0
        case "compute_raster":
            return 32 * PIXELS if defines["SHADE"] else 24 * width
    return {"fill": 16, "resolve": 56, "post_process": 32}.get(shader, 0) * PIXELS


def main(directory: Path) -> None:
    luxar_blender.register()
    import bpy

    from luxar_blender.blender.common.headless import start_gpu
    from luxar_blender.blender.rendering.final import FinalRenderer
    from luxar_blender.render.device import opengl, textures
    from luxar_blender.render.device.arrays import fill_texture
    from luxar_blender.render.device.commands import Dispatch
    from luxar_blender.render.device.programs import Program, get_program

    start_gpu()
    run, execute = Program.run, Dispatch.execute
    marker = textures.create_texture((1, 1), "RGBA32F")
    marker_program = get_program("scene/fill.glsl", COLOR=1, DEPTH=0, WORDS=0, COPY=0)

    def wait_for_gpu() -> None:
        if opengl.is_opengl():
            opengl.finish_commands()
        else:  # reading waits only for what wrote the texture, so write it last
            run(marker_program, 1, color=marker, value=(0, 0, 0, 0))
            textures.read_texture(marker)

    def measure_seconds(action: Callable[[], object]) -> float:
        wait_for_gpu()
        start = perf_counter()
        action()
        wait_for_gpu()
        return perf_counter() - start

    source, copy = (textures.create_texture((16384, 8192), "R32F") for _ in range(2))
    idle = min(measure_seconds(lambda: None) for _ in range(50))
    rate = (
        8
        * 16384
        * 8192
        / min(measure_seconds(lambda: fill_texture(copy, source=source)) for _ in range(5))
    )
    print(f"A copy moves {rate / 1e9:.0f} GB/s. Each stage: ms (floor)")

    times: Counter[str] = Counter()
    lower_bounds: Counter[str] = Counter()

    def time_stage(
        shader: Program, width: int, values: dict[str, Any], action: Callable[[], object]
    ) -> None:
        stage = Path(shader.name).stem
        times[stage] += measure_seconds(action) - idle
        lower_bounds[stage] += estimate_bytes_moved(stage, width, values, shader.defines) / rate

    def run_timed(shader: Program, width: int, height: int = 1, /, **values: Any) -> None:
        time_stage(shader, width * height, values, partial(run, shader, width, height, **values))

    def execute_timed(dispatch: Dispatch, arguments: dict[str, Any]) -> None:
        # The wait may bind another shader, so bind every resource again.
        complete = Dispatch(dispatch.program, dispatch.size, dispatch.values, None)
        time_stage(dispatch.program, 0, dispatch.values, partial(execute, complete, arguments))

    def measure_submission(render: Callable[[], object]) -> float:
        read, read_times = textures.read_texture, []

        def read_timed(*arguments: Any) -> Any:
            read_times.append(perf_counter())
            return read(*arguments)

        with patch.object(textures, "read_texture", read_timed):
            start = perf_counter()
            render()
        return min(read_times, default=perf_counter()) - start

    for store in sorted(directory.glob("*m.luxar.zarr")):
        with luxar_blender.open(store):
            final_renderer = FinalRenderer()
            request = final_renderer.build_request(bpy.context.evaluated_depsgraph_get())
            render = partial(final_renderer.renderer.render, *request)
            submission = statistics.median(measure_submission(render) for _ in range(REPEATS))
            times.clear()
            lower_bounds.clear()
            with (
                patch.object(Program, "run", run_timed),
                patch.object(Dispatch, "execute", execute_timed),
            ):
                for _ in range(REPEATS):
                    render()
        scale = 1000 / REPEATS
        cells = [
            f"{key} {times[key] * scale:.2f} ({lower_bounds[key] * scale:.2f})" for key in times
        ]
        cells.append(f"submission {1000 * submission:.2f}")
        print(f"{store.name.partition('.')[0]}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
