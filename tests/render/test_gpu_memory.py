"""GPU memory: release, eviction and exhaustion."""

import gc
from pathlib import Path

import numpy as np
import pytest
from support.drawing import (
    make_perspective_view,
    make_random_geometry,
    render_items,
)
from support.system import needs_resource_limits

from luxar_blender.errors import RenderError
from luxar_blender.render.inputs.frame import DrawItem
from luxar_blender.render.resources.gpu_context import get_gpu_context

pytestmark = pytest.mark.gpu


def test_gpu_data_is_freed_with_its_geometry():
    import weakref

    from luxar_blender.render.resources import uploads

    geometry = make_random_geometry("points")
    pool = weakref.ref(uploads.ensure_uploaded([geometry])[0].ranges[0].pool)
    del geometry
    gc.collect()
    uploads.release_unused()
    assert pool() is None


def test_idle_slices_are_evicted_to_fit_memory_budget(monkeypatch):
    from luxar_blender.render.resources import uploads

    def upload_slices():
        return [uploads.ensure_uploaded([geometry])[0] for geometry in slices]

    slices = [make_random_geometry("points", seed=seed) for seed in range(4)]
    size = uploads.ensure_uploaded([make_random_geometry("points")])[0].byte_count
    monkeypatch.setattr(get_gpu_context(), "first_pass_bytes", size)
    first, second, third = upload_slices(), upload_slices(), upload_slices()
    assert [a is b for a, b in zip(first, second, strict=True)] == [False, False, False, True]
    assert second[:3] == third[:3]

    monkeypatch.setattr(get_gpu_context(), "idle_bytes", 2 * size)
    uploads.ensure_uploaded([make_random_geometry("points")])
    assert [a is b for a, b in zip(uploads.ensure_uploaded(slices[:3]), third, strict=False)] == [
        False,
        True,
        True,
    ]


@needs_resource_limits
def test_out_of_gpu_memory_raises_recoverable_error():
    import resource

    import gpu

    from luxar_blender.render.raster.rasterizer import SceneRasterizer

    if gpu.platform.device_type_get() != "SOFTWARE":
        pytest.skip("only a software device's memory can be capped")
    rasterizer = SceneRasterizer()
    items = [DrawItem(geometry=make_random_geometry("points"))]
    expected, limits = render_items(items), resource.getrlimit(resource.RLIMIT_AS)
    programs = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (programs + (200 << 20), limits[1]))
    try:
        with pytest.raises(RenderError, match="no room"):
            render_items(items, make_perspective_view((7000, 7000)), rasterizer)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    np.testing.assert_array_equal(render_items(items, rasterizer=rasterizer), expected)
