"""Splits an expensive pass into bands of rows, so that no dispatch nears a driver's watchdog."""

from typing import Any

from ..device import device_profile, textures
from ..device.programs import Program
from ..device.textures import Texture


def run_in_bands(
    program: Program, width: int, height: int, tap_count: int, /, target: Texture, **values: Any
) -> None:
    """Run a shader that includes post/bands.glsl. `tap_count` is the cost of one invocation."""
    group_rows = program.workgroup[1]
    max_taps = device_profile.get_current_profile().max_taps_per_dispatch
    band_rows = max(max_taps // (width * group_rows * tap_count), 1) * group_rows
    for first_row in range(0, height, band_rows):
        if first_row:  # a watchdog times a whole submission, so submit each band separately
            textures.wait_for(target)
        row_count = min(band_rows, height - first_row)
        program.run(width, row_count, **values, target=target, first_row=first_row)
