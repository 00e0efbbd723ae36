"""Drives the add-on in this process. Tests that use these take the `scene` fixture."""

import time

import bpy
import numpy as np
from PIL import Image

from luxar_blender.blender.data.loading import store_registry
from luxar_blender.blender.rendering.final import FinalRenderer
from luxar_blender.blender.sync.scene_sync import SceneSync


def reset_blend_file(size=(96, 72)):
    """Start an empty file and return its scene."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    scene = bpy.context.scene
    scene.render.resolution_x, scene.render.resolution_y = size
    return scene


def import_store(path, **options):
    """Import with the operator, and return the root object."""
    assert bpy.ops.import_scene.luxar(filepath=str(path), **options) == {"FINISHED"}
    return bpy.context.view_layer.objects.active


def get_depsgraph():
    return bpy.context.evaluated_depsgraph_get()


def get_draw_items():
    """Return the draw items of a final render. Needs no GPU."""
    return SceneSync().sync_items(get_depsgraph())


class InteractiveSceneSync(SceneSync):
    """A viewport's SceneSync without a window, as a context manager."""

    def __init__(self):
        super().__init__(is_interactive=True)
        self._update_handler = lambda _scene, evaluated: self.record_updates(evaluated)

    def __enter__(self):
        bpy.app.handlers.depsgraph_update_post.append(self._update_handler)
        bpy.app.handlers.frame_change_post.append(self._update_handler)
        return self

    def __exit__(self, *_):
        for handlers in (
            bpy.app.handlers.depsgraph_update_post,
            bpy.app.handlers.frame_change_post,
        ):
            handlers[:] = [handler for handler in handlers if handler is not self._update_handler]

    def wait_for_reads(self):
        """Poll in place of the timer, which runs only in a window."""
        while store_registry.poll_tasks():
            time.sleep(0.002)

    def wait_for_items(self):
        """Return the draw items once all reads have finished."""
        while (draw_items := self.sync_items(get_depsgraph())) is not None and self.is_loading:
            self.wait_for_reads()
        return draw_items


def render_rgb():
    """Render as the command line does. Return RGB bytes, top row first."""
    return FinalRenderer().render(get_depsgraph()).read_uint8()[..., :3]


def render_with_operator(directory):
    """Render and save with Blender's operator. Return RGB bytes, top row first."""
    bpy.context.scene.render.filepath = str(directory / "f12.png")
    bpy.ops.render.render(write_still=True)
    return read_png(directory / "f12.png")


def read_png(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def assert_images_similar(a, b, psnr=45):
    """Assert that the images are not empty, and reach `psnr` over their foreground pixels."""
    foreground = (a != a[0, 0]).any(axis=2) | (b != a[0, 0]).any(axis=2)
    assert foreground.sum() > 20, "nothing is drawn"
    error = np.mean((a[foreground].astype(float) - b[foreground]) ** 2)
    assert error <= 255**2 / 10 ** (psnr / 10), f"{10 * np.log10(255**2 / error):.1f} dB"
