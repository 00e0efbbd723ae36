"""Draw 100 million points in one node: time, light and memory on an NVIDIA card.

The points are copies of the 5M benchmark, each shifted a little. Compiling a store of this size
takes Luxar far longer than the benchmark itself, so the node is put together in memory. Frames are
timed from the 20th on: the first few are slower while the driver settles the new textures.
"""

import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np

import luxar_blender
from luxar_blender.core.blocks import PackedBlock

COPIES = 20


def get_gpu_bytes() -> int:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query).split()[0]) << 20


def shift_block(block: PackedBlock, shift: np.ndarray) -> PackedBlock:
    """Return a copy of a block of quantised points, translated by `shift`."""
    positions = [
        replace(column, decoder=replace(column.decoder, low=column.decoder.low + offset))
        for column, offset in zip(block.columns["positions"], shift, strict=True)
    ]
    return PackedBlock(block.buffer.copy(), {**block.columns, "positions": positions}, block.rows)


def main(directory: Path) -> None:
    luxar_blender.open(directory / "points-small-5m.luxar.zarr")
    import bpy

    from luxar_blender.blender.common.headless import start_gpu
    from luxar_blender.blender.rendering.final import FinalRenderer

    start_gpu()
    empty, final_renderer = get_gpu_bytes(), FinalRenderer()
    frame, config, output_settings = final_renderer.build_request(
        bpy.context.evaluated_depsgraph_get()
    )
    (item,) = frame.items
    radiance_sum = (
        final_renderer.renderer.render(frame, config, output_settings)
        .read_hdr()[..., :3]
        .sum(dtype="f8")
    )
    points = item.geometry
    shifts = np.random.default_rng(0).normal(0, 0.02, (COPIES, 3))
    replicated = points.with_blocks(
        [shift_block(block, shift) for shift in shifts for block in points.blocks]
    )
    frame, times = replace(frame, items=(replace(item, geometry=replicated),)), []
    for _ in range(40):
        start = perf_counter()
        result = final_renderer.renderer.render(frame, config, output_settings)
        result.wait_for_gpu()
        times.append(perf_counter() - start)
    drawn = result.read_hdr()[..., :3].sum(dtype="f8") / (radiance_sum * COPIES)
    # The 5M points are still there.
    bytes_per_point = (get_gpu_bytes() - empty) / (replicated.count + points.count)
    print(f"First frame: {times[0]:.2f} s; {drawn:.1%} of the expected light")
    print(f"A frame: {1000 * statistics.median(times[20:]):.1f} ms (target: at most 8)")
    print(f"GPU memory, images included: {bytes_per_point:.1f} bytes a point (target: at most 12)")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
