"""The renderer shared by the viewport, F12 and the command line."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from ...core.viewer_config import ViewerConfig
from ...core.volume import Volume
from ...errors import RenderError
from ..device.layouts import pack_vector
from ..device.programs import get_program
from ..device.textures import TexturePool
from ..inputs import regions
from ..inputs.frame import Frame, Region, View
from ..inputs.output_settings import OutputSettings
from ..raster.rasterizer import SceneRasterizer
from .frame_pipeline import FramePipeline
from .pipeline_resources import PipelineResources
from .render_result import RenderResult, ResidentResult, TiledResult
from .self_test import ensure_device_tested

__all__ = ["MAX_SIZE", "OutputSettings", "RenderResult", "Renderer"]

MAX_SIZE = 16384
"""The maximum image side, in pixels."""


class Renderer:
    """Keep one per viewport or render: it holds the intermediate textures between frames."""

    def __init__(self) -> None:
        self._resources = PipelineResources()
        self._left_resources: PipelineResources | None = None
        """For the left side of a comparison; None without one."""
        self._texture_pool = TexturePool()

    @property
    def rasterizer(self) -> SceneRasterizer:
        return self._resources.rasterizer

    def render(
        self,
        frames: Frame | Iterable[Frame],
        config: ViewerConfig,
        output_settings: OutputSettings = OutputSettings(),
    ) -> RenderResult:
        """Draw a frame, or the mean of several whose views have the same size and region."""
        frames = [frames] if isinstance(frames, Frame) else list(frames)
        view = frames[0].view
        _validate_view(view)
        ensure_device_tested(frames[0])
        comparison, right_frames = output_settings.comparison, frames
        if comparison and comparison.separates_volumes:
            right_frames = [_select_data(frame, volumes=False) for frame in frames]
        pipelines = [FramePipeline(self._resources, right_frames, config, output_settings)]
        if comparison:
            if comparison.items is None:
                draft = output_settings.draft and replace(output_settings.draft, denoise=False)
            else:
                draft, frames = (
                    output_settings.draft,
                    [replace(frame, items=comparison.items) for frame in frames],
                )
            left_settings = replace(
                output_settings,
                filters=(),
                draft=draft,
                invert=output_settings.invert and not comparison.config,
            )
            if comparison.separates_volumes:
                frames = [_select_data(frame, volumes=True) for frame in frames]
                left_settings = output_settings
            self._left_resources = self._left_resources or PipelineResources()
            pipelines.append(
                FramePipeline(
                    self._left_resources, frames, comparison.config or config, left_settings
                )
            )
        else:
            self._left_resources = None
        tiles = list(
            regions.split_region(
                view.window,
                lambda tile: all(pipeline.can_render_window(tile) for pipeline in pipelines),
            )
        )
        draw = partial(self._render_tile, pipelines, view, output_settings)
        return draw(view.window) if len(tiles) == 1 else TiledResult(view.window, tiles, draw)

    def _render_tile(
        self,
        pipelines: list[FramePipeline],
        view: View,
        output_settings: OutputSettings,
        window: Region,
    ) -> ResidentResult:
        display, hdr = pipelines[0].render_window(window)
        comparison = output_settings.comparison
        left_display = pipelines[1].render_window(window)[0] if comparison else None
        annotations = (
            output_settings.annotations(window, display) if output_settings.annotations else None
        )
        if comparison or annotations is not None:
            source, display = display, self._texture_pool.get("composited", window[2:])
            get_program(
                "post/composite_overlays.glsl",
                SPLIT=bool(comparison),
                ANNOTATED=annotations is not None,
            ).run(
                *window[2:],
                source=source,
                left_source=left_display,
                annotations=annotations,
                target=display,
                divider=comparison
                and pack_vector(
                    "divider",
                    centre=round(comparison.position * view.size[0]) - window[0],
                    half_width=view.effective_pixel_ratio,
                ),
            )
        return ResidentResult(window, display, hdr, self._texture_pool)


def _select_data(frame: Frame, volumes: bool) -> Frame:
    """Return the frame with only its volumes, or only its other data. Blender's objects stay."""
    items = (
        i for i in frame.items if i.role != "data" or isinstance(i.geometry, Volume) == volumes
    )
    return replace(frame, items=tuple(items))


def _validate_view(view: View) -> None:
    width, height = view.size
    if not 1 <= min(width, height) <= max(width, height) <= MAX_SIZE:
        raise RenderError(
            f"cannot render {width} x {height} pixels: each side must be 1 to {MAX_SIZE}"
        )
    if view.region and regions.expand_region(view.region, 0, view.size) != tuple(view.region):
        raise RenderError(f"the render region {view.region} is empty or outside the picture")
