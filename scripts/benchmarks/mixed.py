"""Time what a store's data adds to a 1920x1080 Cycles frame of one sample, with a model in it."""

import sys
from pathlib import Path

import luxar_blender

from .interfaces import measure_milliseconds


def main(stores: list[Path]) -> None:
    luxar_blender.register()
    import bpy

    print("| Scene | Luxar engine, ms | Cycles alone, ms | Cycles with the data, ms |")
    print("|---" * 4 + "|")
    for store in stores:
        with luxar_blender.open(store) as opened:
            scene = opened.blender
            bpy.ops.mesh.primitive_monkey_add(size=4)
            scene.cycles.samples, scene.cycles.use_denoising = 1, False
            cells = []
            for engine, mixed in (("LUXAR", True), ("CYCLES", False), ("CYCLES", True)):
                scene.render.engine, scene.luxar.mix_enabled = engine, mixed
                cells.append(f"{measure_milliseconds(bpy.ops.render.render):.0f}")
        print(f"| {store.name.partition('.')[0]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
