"""Conversion of colour attributes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_floats(colors: NDArray[Any]) -> NDArray[np.float32]:
    """Return uint8 `colors` normalised to 0..1, and float ones unchanged."""
    return colors / np.float32(255) if colors.dtype == np.uint8 else colors
