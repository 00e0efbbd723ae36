"""Caches a viewport's render result, and uses draft quality while a slow view moves."""

import math
import time
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..common.preferences import get_preference
from ..data.loading import POLL_SECONDS, schedule_redraw
from ..sync.drawing import RenderRequest

if TYPE_CHECKING:
    from ...render.adaptive.adaptive_renderer import AdaptiveRenderer
    from ...render.pipeline.render_result import RenderResult

IDLE_SECONDS = 0.3
"""A view unchanged for this long is rendered again at full quality."""


class CachedViewRenderer:
    """A renderer that reuses its last result until the request changes."""

    render_count = 0
    """Total number of renders by all instances."""

    def __init__(self) -> None:
        self.is_full_quality = True
        """False while the result has draft quality, or lacks volume bricks."""
        self._cache_key: tuple[Any, ...] | None = None
        self._result: RenderResult | None = None
        self._last_render_time = 0.0

    @cached_property
    def _adaptive_renderer(self) -> "AdaptiveRenderer":
        # Imported late, so that enabling the add-on is quick.
        from ...render.adaptive.adaptive_renderer import AdaptiveRenderer

        return AdaptiveRenderer()

    def get_result(self, request: RenderRequest) -> "RenderResult":
        frame, view = request.frame, request.frame.view
        view_key = view.world_to_view.tobytes(), view.projection.tobytes(), view.size
        cache_key = {**vars(frame), "view": None}, view_key, request[1:]
        is_moving = cache_key != self._cache_key
        is_idle = time.monotonic() - self._last_render_time >= IDLE_SECONDS
        needs_refinement = not self.is_full_quality and (
            is_idle or self._adaptive_renderer.is_partial
        )
        if self._result is None or is_moving or needs_refinement:
            self._result, self.is_full_quality = None, True  # a failed render invalidates it
            budget = get_preference("frame_budget") / 1000 or math.inf
            self._result = self._adaptive_renderer.render(*request, moving=is_moving, budget=budget)
            is_final = not (self._adaptive_renderer.draft or self._adaptive_renderer.is_partial)
            self._cache_key, self.is_full_quality = cache_key, is_final
            self._last_render_time = time.monotonic()
            CachedViewRenderer.render_count += 1
        if not self.is_full_quality:
            is_partial = self._adaptive_renderer.is_partial
            schedule_redraw(POLL_SECONDS if is_partial else IDLE_SECONDS / 2)
        return self._result
