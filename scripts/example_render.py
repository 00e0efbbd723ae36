"""Import a store, change its look and render it, in a Blender that has the extension.

blender -b --python-exit-code 1 --python scripts/example_render.py -- STORE picture.png
"""

import sys
from pathlib import Path

import bpy

store, output = sys.argv[sys.argv.index("--") + 1 :]

bpy.ops.wm.read_homefile(use_empty=True)
scene = bpy.context.scene
# Before the import, which frames the data for this shape.
scene.render.resolution_x, scene.render.resolution_y = 640, 360

bpy.ops.import_scene.luxar(filepath=str(Path(store).absolute()))
root = bpy.context.active_object
root.luxar.gamma = 1.2  # acts on every node below it
scene.luxar.exposure += 0.5

scene.render.filepath = str(Path(output).absolute())
bpy.ops.render.render(write_still=True)
