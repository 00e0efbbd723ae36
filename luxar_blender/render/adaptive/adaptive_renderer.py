"""A viewport's renderer: draft quality while a slow view moves, full quality when idle."""

import math
import time
from dataclasses import replace

from ...core.viewer_config import ViewerConfig
from ..device.programs import get_program
from ..inputs.frame import Frame
from ..inputs.output_settings import DraftQuality, OutputSettings
from ..pipeline import mesh_decimation
from ..pipeline.render_result import RenderResult
from ..pipeline.renderer import Renderer
from ..resources.gpu_context import get_gpu_context
from ..volumes.residency import get_atlas_cache
from .quality_control import QualityController


class AdaptiveRenderer:
    def __init__(self) -> None:
        self.renderer = Renderer()
        self.draft: DraftQuality | None = None
        """Draft quality of the last result. If not None, render again when idle."""
        self.is_partial = False
        """Whether the last result lacks volume bricks that are still being read."""
        self._controller = QualityController()

    def render(
        self,
        frame: Frame,
        config: ViewerConfig,
        output_settings: OutputSettings,
        *,
        moving: bool,
        budget: float,
    ) -> RenderResult:
        """Render `frame`, in about `budget` seconds if `moving`."""
        draft = self._controller.draft if moving and budget < math.inf else None
        is_decimating = draft and mesh_decimation.wait_for_pending()
        setup_counts, start = _get_setup_counts(), time.perf_counter()
        partial_draw_count = get_atlas_cache().partial_draw_count
        result = self.renderer.render(frame, config, replace(output_settings, draft=draft))
        result.wait_for_gpu()
        if is_decimating:
            self._controller.reset_costs()
        elif _get_setup_counts() == setup_counts:  # skip frames that compiled or uploaded
            self._controller.record_frame_time(draft, time.perf_counter() - start, budget)
        self.draft = draft
        self.is_partial = get_atlas_cache().partial_draw_count != partial_draw_count
        return result


def _get_setup_counts() -> tuple[int, int]:
    return get_program.cache_info().misses, get_gpu_context().upload_count
