from dataclasses import replace

import numpy as np
import pytest
from support.integers import read_integers, upload_integers

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["cooperative", "cooperative, small blocks", "serial", "software"])
def sort_config(request):
    from luxar_blender.render.device import device_profile

    return {
        "cooperative": device_profile.COOPERATIVE_SORT,
        # Small blocks give the pyramid several levels.
        "cooperative, small blocks": replace(
            device_profile.COOPERATIVE_SORT, scan_lanes=64, values_per_lane=1
        ),
        "serial": device_profile.SERIAL_SORT,
        "software": device_profile._SOFTWARE_PROFILE.sorting,
    }[request.param]


def get_scratch_indices(texture, count):
    """Return the row-major index of each of a scratch array's first `count` texels."""
    texels = np.arange(texture.width * texture.height).reshape(-1, 4, texture.width)
    return texels.swapaxes(1, 2).ravel()[:count]


def upload_scratch(texture, values):
    texels = np.zeros((texture.width * texture.height, values.shape[1]), "u4")
    texels[get_scratch_indices(texture, len(values))] = values
    upload_integers(texture, texels)


def read_scratch(texture, count):
    texels = read_integers(texture, texture.width * texture.height)
    return texels[get_scratch_indices(texture, count)]


@pytest.mark.parametrize(("count", "bits"), [(1, 1), (1023, 8), (2049, 13), (40_000, 27)])
def test_sort_is_stable_and_drops_culled_pairs(sort_config, count, bits):
    from luxar_blender.render.device import sort

    rng = np.random.default_rng(count)
    keys = rng.choice(rng.integers(0, 1 << bits, 500), count)
    is_culled = rng.random(count) < 0.2
    pairs = np.column_stack([keys, np.where(is_culled, 0xFFFFFFFF, np.arange(count))])
    upload_scratch(sort.get_pair_array("test", count).pairs, pairs)
    result = sort.sort_pairs("test", count, bits, sort_config)
    expected = pairs[~is_culled][np.argsort(keys[~is_culled], kind="stable")]
    assert read_scratch(result.length, 1).item() == len(expected)
    np.testing.assert_array_equal(read_scratch(result.pairs, len(expected)), expected)


@pytest.mark.parametrize(
    ("count", "upper_bound"),
    [*((count, 9) for count in (1, 64, 255, 256, 2048, 4095, 4096, 9001, 70_000)), (9001, 1 << 30)],
)
def test_prefix_sum_is_exact_and_saturates(sort_config, count, upper_bound):
    from luxar_blender.render.device import arrays, sort

    values = np.random.default_rng(count).integers(0, upper_bound, count)
    source = arrays.get_scratch_array("test values", count, "R32UI")
    upload_scratch(source, values[:, None])
    result = read_scratch(
        sort.compute_prefix_sum(source, count, "test sums", sort_config), count + 1
    )[:, 0]
    np.testing.assert_array_equal(result, np.minimum(np.cumsum([0, *values]), (1 << 31) - 1))
