"""Without a window: `--python operation_order.py -- DIRECTORY SEED` or `-- DIRECTORY CASE`.

With a seed, it renders each case after random other GPU work. With a case, it renders only that.
"""

import importlib
import random
import sys
from pathlib import Path

import bpy

DIRECTORY, ARGUMENT = Path(sys.argv[-2]), sys.argv[-1]
CASES = {
    "small": ("small", "LUXAR", (160, 90)),
    "large": ("large", "LUXAR", (240, 136)),
    "mixed": ("small", "CYCLES", (96, 72)),
}
api = importlib.import_module("bl_ext.user_default.luxar_blender.api")


def open_store(name, engine, size):
    bpy.ops.wm.read_homefile(use_empty=True)
    scene = bpy.context.scene
    scene.render.resolution_x, scene.render.resolution_y = 160, 90
    bpy.ops.import_scene.luxar(filepath=str(DIRECTORY / f"{name}.luxar.zarr"))
    scene.render.resolution_x, scene.render.resolution_y = size
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = engine, 1, False
    return scene


def render_case(case, file_name):
    open_store(*CASES[case]).render.filepath = str(DIRECTORY / file_name)
    bpy.ops.render.render(write_still=True)


def run_random_operations(rng):
    size = rng.randrange(80, 320), rng.randrange(60, 180)
    scene = api.Scene(open_store(rng.choice(["small", "large", "large"]), "LUXAR", size))
    operations = [
        bpy.ops.luxar.auto_exposure,
        bpy.ops.render.render,
        scene.render,
        lambda: scene.pick(40, 30),
    ]
    for operation in rng.sample(operations, rng.randint(2, 4)):
        operation()


if ARGUMENT in CASES:
    render_case(ARGUMENT, f"alone-{ARGUMENT}.png")
else:
    generator = random.Random(int(ARGUMENT))
    for step, name in enumerate(["small", *generator.sample([*CASES] * 3, 9)]):
        render_case(name, f"{step}-{name}.png")
        run_random_operations(generator)
