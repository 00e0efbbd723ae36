"""A lit room with a moving camera and a moving cube, for measuring the denoiser against Cycles."""

import math
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from numpy.typing import NDArray

FRAMES = 12


def _paint(shape: Any, color: tuple[float, float, float], *, chequered: bool = False) -> None:
    material = bpy.data.materials.new(shape.name)
    surface = material.node_tree.nodes["Principled BSDF"]
    surface.inputs["Base Color"].default_value = (*color, 1)
    surface.inputs["Roughness"].default_value = 0.8
    if chequered:
        squares = material.node_tree.nodes.new("ShaderNodeTexChecker")
        squares.inputs["Color1"].default_value = (*color, 1)
        squares.inputs["Color2"].default_value = (0.35, 0.35, 0.35, 1)
        material.node_tree.links.new(squares.outputs["Color"], surface.inputs["Base Color"])
    shape.data.materials.append(material)


def _move(shape: Any, start: tuple[float, ...], end: tuple[float, ...]) -> None:
    """Key a steady move; the values are the location and then the rotation."""
    for frame in range(FRAMES + 2):
        pose = [a + (b - a) * frame / FRAMES for a, b in zip(start, end, strict=True)]
        shape.location, shape.rotation_euler = pose[:3], pose[3:]
        shape.keyframe_insert("location", frame=frame)
        shape.keyframe_insert("rotation_euler", frame=frame)


def build(size: tuple[int, int]) -> Any:
    """Replace the open file with the room, and return its scene."""
    bpy.ops.wm.read_homefile(use_empty=True)
    scene, add, quarter = bpy.context.scene, bpy.ops.mesh, math.pi / 2
    grey = (0.7, 0.7, 0.7)
    for name, location, rotation, color in (
        ("Floor", (0, 0, 0), (0, 0, 0), grey),
        ("Ceiling", (0, 0, 3), (0, 0, 0), grey),
        ("Back", (0, 2, 2), (quarter, 0, 0), grey),
        ("Left", (-2, 0, 2), (0, quarter, 0), (0.7, 0.08, 0.06)),
        ("Right", (2, 0, 2), (0, quarter, 0), (0.1, 0.55, 0.12)),
    ):
        add.primitive_plane_add(size=4, location=location, rotation=rotation)
        bpy.context.object.name = name
        _paint(bpy.context.object, color, chequered=name == "Floor")
    add.primitive_uv_sphere_add(radius=0.55, location=(1, 1.1, 0.55))
    bpy.ops.object.shade_smooth()
    _paint(bpy.context.object, (0.8, 0.7, 0.3))
    add.primitive_cube_add(size=0.8)
    _paint(bpy.context.object, (0.08, 0.2, 0.8))
    _move(bpy.context.object, (-1.2, 0, 0.9, 0, 0, 0.3), (0.4, -0.3, 1.1, 0.3, 0, 0.9))
    bpy.ops.object.light_add(type="AREA", location=(0, 0, 2.9))
    bpy.context.object.data.energy = 45
    bpy.ops.object.camera_add()
    scene.camera = bpy.context.object
    scene.camera.data.lens = 38
    _move(scene.camera, (-0.4, -4.6, 1.5, 1.53, 0, -0.06), (0.3, -4.3, 1.6, 1.51, 0, 0.05))

    scene.render.engine = "CYCLES"
    scene.render.resolution_x, scene.render.resolution_y = size
    scene.render.use_persistent_data = True
    scene.cycles.use_denoising = scene.cycles.use_adaptive_sampling = False
    scene.frame_end = FRAMES
    return scene


def render(scene: Any, output_directory: Path, samples: int, first: int = 1) -> list[Path]:
    """Render the animation from a frame on, and return the files."""
    scene.cycles.samples, scene.frame_start = samples, first
    scene.render.filepath = f"{output_directory}/"
    bpy.ops.render.render(animation=True)
    return sorted(output_directory.iterdir())


def shown(path: Path) -> NDArray[np.float32]:
    """Return the first image in an EXR as a display shows it, top row first."""
    bpy.utils.expose_bundled_modules()
    import OpenImageIO

    return displayed(OpenImageIO.ImageBuf(str(path)).get_pixels(OpenImageIO.FLOAT))


def displayed(light: NDArray[np.float32]) -> NDArray[np.float32]:
    return light[..., :3].clip(0, 1) ** (1 / 2.2)


def psnr(a: NDArray[np.float32], b: NDArray[np.float32]) -> float:
    return float(-10 * np.log10(np.mean((a - b) ** 2)))
