"""Text and image overlays, and the conditions on the slice that make them visible."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...core.attributes import Attributes, is_number
from .dimensions import Dimension, Slice


class RangeConstraint(NamedTuple):
    """The inclusive range in which the slice must lie along one dimension."""

    low: float
    high: float
    value: float | None = None
    """The single value that the range surrounds, if the store gave one."""

    def contains(self, dimension: Dimension, position: float) -> bool:
        if dimension.discrete and self.value is not None and dimension.step < 1:
            return abs(position - self.value) <= dimension.step / 2
        # 3 * 0.1 exceeds 0.3, and a continuous position has been rounded to 32 bits.
        tolerance = 1e-4 * dimension.step if dimension.discrete else 1e-7 * abs(position)
        return self.low - tolerance <= position <= self.high + tolerance


type SliceCondition = Mapping[str, RangeConstraint]
"""The constraints on some dimensions, by name."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Overlay:
    """A screen-space item. Colours are CSS; lengths are fractions of the frame's height."""

    name: str
    kind: str
    """Of text, image, html and video, the first two are drawn."""
    position: tuple[float, float] = (0.0, 0.0)
    """Fractions of the width and height, from the top left."""
    anchor: str = "top-left"
    opacity: float = 1.0
    z_index: float = 0.0
    blend_mode: str = "normal"
    hover: bool = False
    """Whether it is a tooltip template, which is not drawn."""
    condition: SliceCondition = field(default_factory=dict)
    text: str = ""
    font: str = "sans"
    font_size: float = 0.025
    color: str = "white"
    background: str | None = None
    padding: float = 0.005
    stroke_color: str | None = None
    stroke_width: float = 0.002
    text_align: str = "left"
    line_height: float = 1.4
    width: float | None = None
    """Of the text box or of the image, as a fraction of the frame's width."""
    height: float | None = None
    """Of the image; None preserves its aspect ratio."""
    image_file: str = ""
    error_message: str | None = None
    """Set for a corrupt overlay, which is never drawn."""

    def is_visible(self, dimensions: Sequence[Dimension], data_slice: Slice) -> bool:
        """Return whether it is drawn at `data_slice`."""
        is_supported = self.kind in ("text", "image") and not self.hover and not self.error_message
        return is_supported and matches_condition(self.condition, dimensions, data_slice)


def read_condition(entries: Attributes) -> SliceCondition:
    """Read a `visible_range` or a waypoint's `when`.

    A single value matches within 0.5, and at most half a step of a discrete dimension.
    """
    condition = {}
    for name, value in entries.values.items():
        if is_number(value):
            condition[name] = RangeConstraint(value - 0.5, value + 0.5, value)
        elif interval := entries.get_interval(name):
            condition[name] = RangeConstraint(*interval)
    return condition


def matches_condition(
    condition: SliceCondition, dimensions: Sequence[Dimension], data_slice: Slice
) -> bool:
    """Return whether `data_slice` satisfies `condition`. Unknown dimension names are ignored."""
    return all(
        condition[dimension.name].contains(dimension, position)
        for dimension, position in zip(dimensions, data_slice.position, strict=True)
        if dimension.name in condition
    )
