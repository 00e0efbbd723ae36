import bpy
import numpy as np
import pytest
from support.figures import make_viewer_config, open_points_scene
from support.stores import add_random_node, compile_store, make_dimension

import luxar_blender
from luxar_blender.blender.common.evaluation import evaluate_depsgraph
from luxar_blender.blender.sync.scene_sync import SceneSync
from luxar_blender.blender.tools.contrast import get_display_window
from luxar_blender.blender.ui.histogram import get_histogram
from luxar_blender.core.geometry import Points
from luxar_blender.errors import LuxarError
from luxar_blender.store.analysis.contrast import ValueSample

pytestmark = pytest.mark.usefixtures("scene")
POINT_COUNT = 1001


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Values from 0.2 to 0.4 at time 0, and from 0.6 to 0.8 at time 1."""
    path = tmp_path_factory.mktemp("contrast") / "a.luxar.zarr"
    values = np.float32([*np.linspace(0.2, 0.4, POINT_COUNT), *np.linspace(0.6, 0.8, POINT_COUNT)])
    positions = np.random.default_rng(0).uniform(-2, 2, (2 * POINT_COUNT, 4)).astype("f4")
    positions[:, 3] = values > 0.5
    with compile_store(path, [*"xyz", make_dimension("time", 2)], encoding="precision") as scene:
        group = scene.add_group("both")
        group.add_points("mapped", positions, scalars=1000 * values, colormap="gray")
        group.add_points("colored", positions, colors=np.float32([0, 1, 0.5]) * values[:, None])
        group.add_points("plain", positions)
    return path


def get_synced_instance(scene, name):
    scene_sync = SceneSync()
    scene_sync.sync_items(evaluate_depsgraph(scene.blender))
    return scene_sync.instances[(scene[name].blender.session_uid,)]


def get_effective_window(scene, name):
    return get_display_window(get_synced_instance(scene, name).items[0].style)


@pytest.mark.parametrize(("name", "unit"), [("mapped", 1000), ("colored", 1)])
def test_auto_contrast_stretches_one_time_point_or_all(store, name, unit):
    scene = luxar_blender.open(store)
    scene["both"].intensity, scene["both"].offset = 2, 0.1
    scene[name].auto_contrast(10, 90)
    assert get_effective_window(scene, name) == pytest.approx((0.22 * unit, 0.38 * unit), rel=2e-3)
    scene[name].auto_contrast(10, 90, steady=True)
    assert get_effective_window(scene, name) == pytest.approx((0.24 * unit, 0.76 * unit), rel=2e-3)


def test_group_auto_contrast_adjusts_each_node_and_warns_about_uniform_ones(store):
    scene = luxar_blender.open(store)
    with pytest.warns(UserWarning, match="'plain' is equally bright"):
        scene.set(time=1, auto_contrast="slice")
    assert get_effective_window(scene, "mapped") == pytest.approx((601, 799), abs=0.5)
    assert get_effective_window(scene, "colored") == pytest.approx((0.601, 0.799), abs=5e-4)
    with pytest.raises(LuxarError, match="equally bright"):
        scene["plain"].auto_contrast()
    with pytest.raises(LuxarError, match="percentiles must rise"):
        scene["mapped"].auto_contrast(90, 10)


def test_auto_contrast_keeps_black_point_when_gain_is_clamped(tmp_path):
    colors = np.linspace((0.9,) * 3, (0.91,) * 3, 50, dtype="f4")
    scene = open_points_scene(tmp_path / "a.luxar.zarr", np.eye(50, 3), colors=colors)
    scene["dots"].auto_contrast(0, 100)
    assert get_effective_window(scene, "dots")[0] == pytest.approx(0.9, abs=1e-4)


@pytest.mark.parametrize("mapped", [False, True])
def test_subtract_background_removes_the_floor_and_keeps_the_signal(tmp_path, mapped):
    rng = np.random.default_rng(1)
    floor, signal = rng.normal(0.2, 0.01, 4000), rng.uniform(0.3, 1, 1000)
    values = np.float32([*floor, *signal])
    attributes = (
        {"scalars": values, "colormap": "gray"} if mapped else {"colors": np.c_[(values,) * 3]}
    )
    scene = open_points_scene(
        tmp_path / "a.luxar.zarr", rng.uniform(-1, 1, (5000, 3)), **attributes
    )
    bpy.context.view_layer.objects.active = scene["dots"].blender
    assert bpy.ops.luxar.subtract_background() == {"FINISHED"}
    black_point = get_effective_window(scene, "dots")[0]
    assert np.percentile(floor, 97) < black_point < 0.25
    assert scene["dots"].intensity == 1
    scene["dots"].subtract_background()
    assert get_effective_window(scene, "dots")[0] == pytest.approx(black_point, abs=1e-6)


def test_floor_is_near_minimum_for_data_without_background():
    values = np.random.default_rng(0).uniform(1, 2, 5000).astype("f4")
    points = Points(positions=np.zeros((5000, 3), "f4"), scalars=values)
    assert ValueSample.from_geometry(points, is_mapped=True).estimate_background_threshold() < 1.02


def test_merged_samples_are_weighted_by_slice_size():
    rng = np.random.default_rng(0)
    slices = [rng.normal(mean, 1, count).astype("f4") for mean, count in ((0, 90_000), (9, 10_000))]
    geometries = (
        Points(positions=np.zeros((len(values), 3), "f4"), scalars=values) for values in slices
    )
    merged = ValueSample.merge_samples(
        ValueSample.from_geometry(values, True, size=8000) for values in geometries
    )
    expected = np.percentile(np.concatenate(slices), (5, 50, 95))
    np.testing.assert_allclose(merged.compute_percentiles((5, 50, 95)), expected, atol=0.06)


def test_histogram_covers_current_slice(store):
    scene = luxar_blender.open(store)
    counts, edges = scene["mapped"].histogram(bins=4)
    assert counts == pytest.approx([POINT_COUNT / 4] * 4, abs=2) and edges[
        [0, -1]
    ] == pytest.approx([200, 400])
    scene["mapped"].auto_contrast(10, 75)
    assert get_histogram(get_synced_instance(scene, "mapped")).clipped_fractions == pytest.approx(
        (0.1, 0.25), abs=0.005
    )


@pytest.mark.gpu
@pytest.mark.parametrize("gain", [0.01, 30])
def test_auto_exposure_saturates_few_pixels(tmp_path, gain):
    with compile_store(tmp_path / "a.luxar.zarr", config=make_viewer_config()) as store:
        add_random_node(store, "gsplats", count=400, intensity=gain)
    scene = luxar_blender.open(tmp_path / "a.luxar.zarr", (320, 240))
    scene.auto_exposure()
    brightest = scene.render().max(axis=2)
    assert brightest.max() >= 245 and (brightest == 255).sum() < 0.01 * (brightest > 20).sum()
    scene.root.visible = False
    with pytest.raises(LuxarError, match="no data in the picture"):
        scene.auto_exposure()
