"""Drafts for a moving viewport: fewer pixels and fewer elements, denoised."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...core.geometry import Mesh
from ..device.programs import get_program
from ..device.textures import Texture, TexturePool
from ..inputs.frame import DrawItem, Frame, Matrix, View
from ..inputs.output_settings import DraftQuality
from ..post.edge_aware import EdgeAwareFilter
from ..post.temporal import CURRENT_WEIGHT, Motion, TemporalAccumulator
from ..raster.overflow_retry import retry_on_overflow
from ..raster.rasterizer import SceneRasterizer
from ..raster.target import Attachments
from . import mesh_decimation

type Color = tuple[float, float, float, float]

_CURRENT_WEIGHT_SCALE = 0.8
"""Scales the current frame's weight, which rises with the sample fraction to reduce lag."""
_MIN_PIXEL_RATIO = 0.7
"""Minimum element sizes scale with the draft down to this ratio; below it thin lines dim."""
_CLAMP_DEVIATIONS = 1.5
"""A tighter history clamp loses energy, since subsampling noise is skewed."""
_SIGMA_WITH_HISTORY, _SIGMA_WITHOUT_HISTORY = 0.45, 1.0
_CLOUD_ID, _SURFACE_ID = 1, 2
"""The ids that proxy_positions.glsl writes."""


class DraftPass:
    def __init__(self, rasterizer: SceneRasterizer) -> None:
        self._rasterizer = rasterizer
        self._texture_pool, self._edge_aware, self._history = (
            TexturePool(),
            EdgeAwareFilter(),
            TemporalAccumulator(_CLAMP_DEVIATIONS),
        )
        self._frame_count = 0
        self._previous: tuple[object, Matrix] | None = None
        """The history's key and view-projection matrix."""
        self._decimation_cache: (
            tuple[tuple[DrawItem, ...], dict[DrawItem, Mesh], tuple[DrawItem, ...]] | None
        ) = None
        self._centroid = np.zeros(4)

    def draw(self, frame: Frame, draft: DraftQuality, background: Color) -> Texture:
        """Return a low-resolution HDR approximation of the frame's window."""
        self._frame_count += 1
        view = _downscale_view(frame.view, draft.downscale)
        items = self._decimate_items(frame.items, view)
        draft_frame = replace(
            frame,
            items=items,
            view=view,
            sample_fraction=1 / draft.element_stride,
            seed=self._frame_count,
        )
        attachments = retry_on_overflow(
            self._rasterizer, partial(self._rasterizer.draw, draft_frame, background)
        )
        if draft.element_stride == 1 or not draft.denoise:
            self._previous = None
            return attachments.color
        color, has_history = self._accumulate_history(attachments, draft_frame, background)
        sigma = _SIGMA_WITH_HISTORY if has_history else _SIGMA_WITHOUT_HISTORY
        return self._edge_aware.apply_blur(color, sigma)

    def clear_history(self) -> None:
        """Invalidate the history and release its geometry."""
        self._previous = self._decimation_cache = None

    def _decimate_items(self, items: tuple[DrawItem, ...], view: View) -> tuple[DrawItem, ...]:
        """Return `items` with decimated meshes; the tuple is reused while they are unchanged."""
        meshes = {
            item: mesh for item in items if (mesh := mesh_decimation.get_decimated_mesh(item, view))
        }
        if not meshes:
            return items
        if not self._decimation_cache or self._decimation_cache[:2] != (items, meshes):
            substituted = (replace(i, geometry=meshes[i]) if i in meshes else i for i in items)
            self._decimation_cache = items, meshes, tuple(substituted)
        return self._decimation_cache[2]

    def _accumulate_history(
        self, attachments: Attachments, frame: Frame, background: Color
    ) -> tuple[Texture, bool]:
        """Return the mean with earlier frames of the same items, and whether any exist."""
        view_projection, size = frame.view.projection @ frame.view.world_to_view, frame.view.size
        history_key = (frame.items, background, size)
        motion: Motion | None = None
        if self._previous and self._previous[0] == history_key:
            reprojection = self._previous[1] @ np.linalg.inv(view_projection)
            motion = {_CLOUD_ID: reprojection, _SURFACE_ID: reprojection}
        else:
            self._centroid = _compute_centroid(frame)
        self._previous = (history_key, view_projection)

        # If the centroid is outside the depth range, as inside the data, reproject rotation only.
        _, _, z, w = view_projection @ self._centroid
        positions = self._texture_pool.get(f"positions {self._frame_count % 2}", size)
        get_program("denoise/proxy_positions.glsl", SURFACES=attachments.depth is not None).run(
            *size,
            depths=attachments.depth,
            target=positions,
            proxy_depth=z / w if abs(z) < w else 1.0,
        )
        weight = max(_CURRENT_WEIGHT_SCALE * frame.sample_fraction**0.5, CURRENT_WEIGHT)
        return self._history.add_frame(
            attachments.color, positions, motion, weight
        ), motion is not None


def _downscale_view(view: View, downscale: int) -> View:
    """Return a view cropped to `view.window`, at 1 / `downscale` of the resolution."""
    (x, y, columns, rows), (width, height) = view.window, view.size
    crop = np.diag([width / columns, height / rows, 1, 1])
    crop[:2, 3] = (width - 2 * x - columns) / columns, (height - 2 * y - rows) / rows
    return View(
        world_to_view=view.world_to_view,
        projection=crop @ view.projection,
        size=(-(-columns // downscale), -(-rows // downscale)),
        pixel_ratio=max(view.effective_pixel_ratio / downscale, _MIN_PIXEL_RATIO),
    )


def _compute_centroid(frame: Frame) -> Matrix:
    """Return the world-space centroid of the elements, in homogeneous coordinates."""
    total = np.zeros(4)
    for item in frame.items:
        if item.role == "data":
            total += item.geometry.count * item.matrix @ (*item.geometry.bounds.mean(axis=0), 1)
    return total
