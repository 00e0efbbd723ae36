"""A render does not depend on what the process has drawn before, in whichever GPU context."""

from pathlib import Path

import numpy as np
import pytest
from support import stores
from support.movies import read_frames

pytestmark = pytest.mark.app

SCRIPT = Path(__file__).parent / "scenarios" / "operation_order.py"


def test_each_render_equals_that_of_a_new_process(application, tmp_path):
    for name, count in (("small", 2_000), ("large", 30_000)):
        rng = np.random.default_rng(count)
        path = tmp_path / f"{name}.luxar.zarr"
        with stores.compile_store(path, ordering_method="morton") as store:
            factors = np.tile(np.float32([0.03, 0, 0.03, 0, 0, 0.03]), (count, 1))
            positions = rng.uniform(-2, 2, (count, 3)).astype("f4")
            store.add_gsplats("splats", positions, np.ones(count, "f4"), factors)
    for argument in ("small", "large", "mixed", 1):
        application.run("-b", "--python-exit-code", 1, "--python", SCRIPT, "--", tmp_path, argument)
    frames = read_frames(tmp_path)
    assert len(frames) == 13
    for name, pixels in frames.items():
        assert pixels.max() > 50
        np.testing.assert_array_equal(pixels, frames[f"alone-{name.partition('-')[2]}"], name)
