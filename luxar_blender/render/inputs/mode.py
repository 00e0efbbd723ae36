"""The blending and depth mode of an item."""

from enum import IntEnum


class Mode(IntEnum):
    """Determines an item's blending and depth test."""

    HOLDOUT = 0
    SOLID = 1
    OPAQUE = 2
    ADDITIVE = 3
    LUMINOUS = 4
    MAX = 5
    OVER = 6
    """Normal or volumetric."""
    OVER_WRITING_DEPTH = 7
    MIXED = 8
    """For a batch in which each node keeps its own mode, ADDITIVE or higher."""

    @property
    def writes_depth(self) -> bool:
        return self <= Mode.OPAQUE or self >= Mode.OVER_WRITING_DEPTH

    @property
    def is_commutative(self) -> bool:
        """Whether blending is order-independent."""
        return Mode.ADDITIVE <= self <= Mode.MAX
