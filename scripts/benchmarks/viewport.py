"""A viewport's own pane without a window, for the benchmarks that time one."""

import math
from types import SimpleNamespace

import bpy
import gpu
from mathutils import Matrix

from luxar_blender.blender.sync.scene_sync import SceneSync
from luxar_blender.blender.viewport import cached_view
from luxar_blender.blender.viewport.region_renderer import RegionRenderer


class Viewport:
    """Looks from where the scene's camera is, and draws offscreen in full quality."""

    def __init__(self, scene_sync: SceneSync, size: tuple[int, int]) -> None:
        cached_view.get_preference = lambda _: math.inf  # no frame budget, so no drafts
        self.depsgraph, camera = bpy.context.evaluated_depsgraph_get(), bpy.context.scene.camera
        area = next(each for each in bpy.context.screen.areas if each.type == "VIEW_3D")
        self._view = SimpleNamespace(
            view_perspective="PERSP",
            view_matrix=camera.matrix_world.inverted(),
            window_matrix=camera.calc_matrix_camera(self.depsgraph, x=size[0], y=size[1]),
        )
        self._context = SimpleNamespace(
            space_data=area.spaces.active,
            region=SimpleNamespace(width=size[0], height=size[1]),
            region_data=self._view,
        )
        self._renderer, self._screen = RegionRenderer(scene_sync), gpu.types.GPUOffScreen(*size)

    def turn(self) -> None:
        self._view.view_matrix = self._view.view_matrix @ Matrix.Rotation(0.01, 4, "Z")

    def draw(self) -> None:
        renderer = self._renderer
        with self._screen.bind():
            renderer.draw(self._context, self.depsgraph, overlay=False)
        assert not (renderer.error or renderer.scene_sync.errors or renderer.scene_sync.is_loading)
