"""Progressive loading in viewports, and prefetching."""

import time
from dataclasses import replace
from unittest.mock import patch

import bpy
import numpy as np
import pytest
from support.blender import get_depsgraph, get_draw_items, import_store
from support.packed import use_small_blocks
from support.stores import compile_store, make_dimension, points, write_time_lapse

from luxar_blender.blender.common.camera import build_camera_view
from luxar_blender.blender.common.preferences import get_preference
from luxar_blender.blender.data.loading import store_registry
from luxar_blender.blender.dimensions import timeline
from luxar_blender.blender.objects import store_paths
from luxar_blender.blender.rendering.final import FinalRenderer
from luxar_blender.blender.sync import synced_instance, viewport_lod
from luxar_blender.blender.sync.scene_sync import SceneSync
from luxar_blender.blender.tools.contrast import auto_exposure
from luxar_blender.blender.tools.picking import pick_element
from luxar_blender.render.resources.gpu_context import get_gpu_context


@pytest.fixture
def restore_memory_budget():
    yield
    store_registry.apply_memory_budget()


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def simulate_redraw(scene_sync):
    """Return one redraw's element counts, then poll like Blender's timer until reads finish."""
    scene_sync.invalidate_all()
    scene_sync.update_lod(build_camera_view(get_depsgraph(), bpy.context.scene.camera, (960, 720)))
    counts = [item.geometry.count for item in scene_sync.sync_items(get_depsgraph())]
    wait_until(lambda: store_registry.poll_tasks() is None)
    return counts


def collect_refinement_counts(scene_sync):
    """Return the distinct total element counts that a viewport displays until loading ends."""
    totals = [sum(simulate_redraw(scene_sync))]
    while scene_sync.is_loading:
        totals.append(sum(simulate_redraw(scene_sync)))
    return [*dict.fromkeys(filter(None, totals))]


def get_cached_times(root):
    store = store_registry.peek_store(store_paths.get_store_location(root))
    leaf, times = store.nodes["points"], range(store.dimensions[3].step_count)
    return [
        t
        for t in times
        if store_registry.slice_cache.peek(store.build_query(leaf, store.slice({"time": t})))
    ]


@pytest.fixture(scope="module")
def time_lapse(tmp_path_factory):
    return write_time_lapse(tmp_path_factory.mktemp("lapse") / "a.luxar.zarr", steps=20)


@pytest.fixture(scope="module")
def lod_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("levels") / "a.luxar.zarr"
    with compile_store(path) as scene:
        group = scene.add_lod_group("cloud", selector="screen-area")
        for index, (count, coverage) in enumerate([(10, 0.0), (100, 0.01), (1000, 1.0)]):
            group.add_points(f"child_{index}", **points(count), coverage_fraction=coverage)
    return path


def test_still_reads_one_slice_and_animation_prefetches(scene, time_lapse):
    root = import_store(time_lapse)
    timeline.bind_dimension(scene, "time")
    scene.frame_step, scene.frame_end = 2, 10
    get_draw_items()
    assert get_cached_times(root) == [0]
    scene.frame_set(3)
    get_draw_items()
    wait_until(lambda: get_cached_times(root) == [0, 2, 4, 6, 8])


def test_playback_prefetch_wraps_around_frame_range(scene, time_lapse):
    root, scene_sync = import_store(time_lapse), SceneSync(is_interactive=True)
    timeline.bind_dimension(scene, "time")
    for frame in (17, 18):
        scene.frame_set(frame)
        simulate_redraw(scene_sync)
    wait_until(lambda: get_cached_times(root) == [0, 1, 2, 3, 16, 17, 18, 19])


def test_slider_drag_prefetches_in_drag_direction(scene, time_lapse):
    root, scene_sync = import_store(time_lapse), SceneSync(is_interactive=True)
    for value in (12, 11):
        scene.luxar.dimensions["time"].value = value
        simulate_redraw(scene_sync)
    wait_until(lambda: get_cached_times(root) == [0, *range(5, 13)])


def test_playback_faster_than_loading_still_displays_new_slices(scene, time_lapse):
    import_store(time_lapse)
    scene_sync, displayed_times = SceneSync(is_interactive=True), []
    for value in (0, 19, 3, 16, 7):
        scene.luxar.dimensions["time"].value = value
        simulate_redraw(scene_sync)
        displayed_times += [
            layer.displayed_lod.request.slice.position[3] for layer in scene_sync.instances.values()
        ]
    assert displayed_times == [0, 0, 19, 3, 16]


@pytest.mark.parametrize("partitioned", [False, True], ids=["nodes", "parts"])
def test_playback_of_per_time_leaves_queries_only_current_leaf(
    scene, tmp_path, monkeypatch, partitioned
):
    with compile_store(tmp_path / "a.luxar.zarr", [*"xyz", make_dimension("time", 12)]) as parent:
        if partitioned:
            parent = parent.add_partition_group("all", display_type="points", max_elements=99)
        for time_index in range(12):
            data = points(10 + time_index, 4)
            data["positions"][:, 3] = time_index
            parent.add_points(f"t{time_index}", **data, extend_to_all=[])
    import_store(tmp_path / "a.luxar.zarr")
    scene_sync = SceneSync(is_interactive=True)
    assert collect_refinement_counts(scene_sync) == [10]
    monkeypatch.delattr(synced_instance, "get_node_to_object")
    for time_index in (1, 2, 3, 11, 0):
        scene.luxar.dimensions["time"].value = time_index
        store_registry.generation += 1
        scene_sync.sync_items(get_depsgraph())
        wait_until(lambda: store_registry.poll_tasks() is None)
        assert [item.geometry.count for item in scene_sync.sync_items(get_depsgraph())] == [
            10 + time_index
        ]
        assert sum(len(layer.queries) for layer in scene_sync.instances.values()) == 1


def test_cache_stays_within_memory_budget(scene, time_lapse, restore_memory_budget):
    assert store_registry.slice_cache.budget == get_preference("memory_budget") * 2**30
    root, scene_sync = import_store(time_lapse), SceneSync()
    store_registry.slice_cache.budget = 4 * store_registry.slice_cache.used_bytes
    timeline.bind_dimension(scene, "time")
    for frame in range(1, 21):
        scene.frame_set(frame)
        assert scene_sync.sync_items(get_depsgraph())[0].geometry.count == 50
        assert store_registry.slice_cache.used_bytes <= store_registry.slice_cache.budget
    assert len(get_cached_times(root)) <= 6


def test_a_viewport_refines_from_the_coarsest_level_to_the_finest(scene, lod_store):
    import_store(lod_store)
    store_registry.slice_cache.evict()
    assert collect_refinement_counts(SceneSync(is_interactive=True)) == [10, 100, 1000]


def test_lod_over_budget_loads_only_when_camera_is_close(
    scene, lod_store, restore_memory_budget, monkeypatch
):
    monkeypatch.setattr(viewport_lod, "MIN_SELECTION_INTERVAL_SECONDS", 0)
    import_store(lod_store)
    store_registry.slice_cache.evict()
    store_registry.slice_cache.budget = 100_000
    scene_sync = SceneSync(is_interactive=True)
    assert collect_refinement_counts(scene_sync) == [10, 100]
    assert [item.geometry.count for item in get_draw_items()] == [1000], (
        "final renders use the finest LOD"
    )
    scene.camera.location *= 0.1
    assert collect_refinement_counts(scene_sync)[-1] == 1000


def test_first_sub_lod_is_displayed_before_the_rest(scene, tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr") as store:
        store.add_points("ladder", **points(900), additive_lod={"n_lods": 3})
    import_store(tmp_path / "a.luxar.zarr")
    store_registry.slice_cache.evict()
    first, total = collect_refinement_counts(SceneSync(is_interactive=True))
    assert first < total == 900


def test_partitions_outside_frustum_are_neither_read_nor_drawn(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(viewport_lod, "MIN_SELECTION_INTERVAL_SECONDS", 0)
    data = points(800)
    data["positions"] *= np.float32([50, 1, 1])
    with compile_store(tmp_path / "a.luxar.zarr") as store:
        store.add_points("strip", **data, partition={"max_elements": 100})
    import_store(tmp_path / "a.luxar.zarr")
    total_bytes = store_registry.slice_cache.used_bytes
    store_registry.slice_cache.evict()
    scene_sync, lens = SceneSync(is_interactive=True), scene.camera.data.lens
    scene.camera.data.lens = 20 * lens
    assert 0 < collect_refinement_counts(scene_sync)[-1] <= 400
    assert store_registry.slice_cache.used_bytes <= total_bytes / 2
    scene.camera.data.lens = lens
    assert collect_refinement_counts(scene_sync)[-1] == 800


@pytest.mark.gpu
def test_viewport_subsamples_and_render_streams_data_over_budget(
    scene, tmp_path, restore_memory_budget
):
    def render_light(final_renderer):
        return final_renderer.render(get_depsgraph(), (48, 36)).read_hdr()[..., :3].copy()

    with compile_store(path := tmp_path / "a.luxar.zarr") as store_scene:
        store_scene.add_points("points", **points(9000))
    import_store(path)
    final_renderer, scene_sync = FinalRenderer(), SceneSync(is_interactive=True)
    expected = render_light(final_renderer)
    request = final_renderer.build_request(get_depsgraph(), (48, 36))
    expected_row = pick_element(final_renderer.scene_sync, request, 24, 18).row

    store_registry.slice_cache.evict()
    store_registry.slice_cache.max_resident_bytes = get_gpu_context().budget_bytes = 50_000
    with patch.object(store_registry.slice_cache.process_pool, "select_queries", lambda *_: []):
        with use_small_blocks():
            final_renderer = FinalRenderer()
            np.testing.assert_allclose(render_light(final_renderer), expected, 1e-4, 1e-4)
            request = final_renderer.build_request(get_depsgraph(), (48, 36))
            assert request.frame.items[0].geometry.is_deferred
            assert pick_element(final_renderer.scene_sync, request, 24, 18).row == expected_row
            assert collect_refinement_counts(scene_sync) == [9000 // 4]
        assert "1 in 4" in scene_sync.viewport_budget.message
        preview = request._replace(frame=replace(request.frame, items=scene_sync.last_items))
        light = final_renderer.renderer.render(*preview).read_hdr()[..., :3].sum()
        assert light == pytest.approx(expected.sum(), rel=0.1)
        with use_small_blocks():
            assert auto_exposure(scene, preview) == pytest.approx(auto_exposure(scene, request))

        store_registry.apply_memory_budget()
        assert collect_refinement_counts(scene_sync)[-1] == 9000
        assert not scene_sync.viewport_budget.message
