"""Maps quantised codes to values. shaders/scene/lib/packed.glsl has the same formulas."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

type Doubles = NDArray[np.float64]

CURVES: dict[str, Callable[[Doubles], Doubles]] = {
    "log": np.expm1,
    "signed_log": lambda y: np.sign(y) * np.expm1(np.abs(y)),
    "geolog": np.exp,
}


@dataclass(frozen=True)
class Dequantiser:
    """Maps codes linearly to [low, low + span], then applies `curve` if it is in `CURVES`."""

    low: Any
    span: Any
    """Like `low`, a number or an array with one entry per column."""
    max_code: float
    curve: str = ""
    zero_level: bool = False
    """Whether code 0 is reserved for an exact zero."""

    def select_columns(self, columns: int | list[int] | slice) -> Self:
        return replace(self, low=self.low[columns], span=self.span[columns])

    def decode(self, codes: NDArray[Any]) -> Doubles:
        fraction = (codes - 1.0) / (self.max_code - 1) if self.zero_level else codes / self.max_code
        values: Doubles = self.low + fraction * self.span
        if curve_function := CURVES.get(self.curve):
            values = curve_function(values)
        return np.where(codes == 0, 0.0, values) if self.zero_level else values
