"""Selects the draft quality that keeps a moving viewport within its frame budget."""

from ..inputs.output_settings import DraftQuality

QUALITY_LEVELS: tuple[DraftQuality | None, ...] = (
    None,
    *(DraftQuality(downscale=downscale) for downscale in (2, 3, 4)),
    *(DraftQuality(downscale=4, element_stride=stride) for stride in (2, 4, 8, 16, 32, 64)),
)
"""From full quality down. For the same speedup, downscaling has a lower error than subsampling
elements, so it comes first."""

_LAST_UNSAMPLED_LEVEL = 3
"""The last level that draws every element."""
_TYPICAL_SPEEDUP = 1.8
_MIN_SPEEDUP = 1.15
"""A smaller speedup does not justify the blur: the bottleneck is elsewhere."""
_MAX_WARM_UP_FACTOR = 1.4
"""A level's first frame also allocates textures and sizes tile lists, so it is timed again."""
_MAX_DRIFT = 2.0
"""A frame time that deviates by more than this factor indicates a change of scene."""


class QualityController:
    """Selects the highest quality that fits the budget, from measured frame times."""

    def __init__(self) -> None:
        self._level = self._previous_level = 0
        self._costs: dict[int, float] = {}
        """Cost of each measured level; multiplied by `_drift`, in seconds."""
        self._drift = 1.0
        self._consecutive_frames = 0
        """Number of consecutive frames at `_previous_level`."""

    @property
    def draft(self) -> DraftQuality | None:
        """The draft quality of the next moving frame."""
        return QUALITY_LEVELS[self._level]

    def record_frame_time(self, draft: DraftQuality | None, seconds: float, budget: float) -> None:
        """Update the costs and the level from the time of a moving or idle frame."""
        level = QUALITY_LEVELS.index(draft)
        is_idle = level != self._level
        self._consecutive_frames, self._previous_level = (
            self._consecutive_frames + 1 if level == self._previous_level else 1,
            level,
        )
        if (
            self._consecutive_frames == 1
            and level not in self._costs
            and 1 < seconds / budget < _MAX_WARM_UP_FACTOR
        ):
            return
        if self._consecutive_frames <= 2 and not is_idle:  # attribute the time to the new level
            self._costs[level] = seconds / self._drift
        self._drift = seconds / self._costs.setdefault(level, seconds / self._drift)
        if is_idle or not 1 / _MAX_DRIFT < self._drift < _MAX_DRIFT:
            self._costs, self._drift = {level: seconds}, 1.0
        if is_idle and seconds > budget:
            return
        estimates = [
            self._drift * self._estimate_cost(candidate)
            for candidate in range(self._get_max_level() + 1)
        ]
        time_limit = max(budget, _MIN_SPEEDUP * min(estimates))
        self._level = next(
            candidate for candidate, estimate in enumerate(estimates) if estimate <= time_limit
        )

    def reset_costs(self) -> None:
        """Discard the measured costs, because drafts are about to become cheaper."""
        self._costs, self._level = {}, min(self._level, _LAST_UNSAMPLED_LEVEL)

    def _estimate_cost(self, level: int) -> float:
        nearest = min(self._costs, key=lambda measured: (abs(measured - level), -measured))
        return self._costs[nearest] * _TYPICAL_SPEEDUP ** (nearest - level)

    def _get_max_level(self) -> int:
        """Return the last level to consider: subsampling increases only while it saves time."""
        max_measured = max(self._costs)
        # Compare across two levels: a stride of 2 causes as much memory traffic as a stride of 1.
        reference_level = max_measured - 2
        if (
            reference_level >= _LAST_UNSAMPLED_LEVEL
            and self._estimate_cost(reference_level) < _MIN_SPEEDUP * self._costs[max_measured]
        ):
            return max_measured
        return min(max(max_measured + 1, _LAST_UNSAMPLED_LEVEL), len(QUALITY_LEVELS) - 1)
