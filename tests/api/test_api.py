import bpy
import numpy as np
import pytest
from support.blender import get_draw_items, read_png, render_with_operator
from support.stores import add_random_node, compile_store, write_all_kinds, write_time_lapse

import luxar_blender
from luxar_blender.api import Scene
from luxar_blender.blender.data.loading import store_registry
from luxar_blender.errors import LuxarError

pytestmark = pytest.mark.usefixtures("scene")
SIZE = (96, 72)


@pytest.fixture(scope="module")
def all_kinds_store(tmp_path_factory):
    return write_all_kinds(tmp_path_factory.mktemp("api") / "kinds.luxar.zarr")


@pytest.mark.gpu
def test_render_array_matches_blender_render(all_kinds_store, tmp_path):
    scene = luxar_blender.open(all_kinds_store, SIZE)
    scene["points"].intensity = 3
    scene.tone_mapping = "AgX"
    pixels = scene.render()
    assert pixels.shape == (72, 96, 3) and pixels.max() > 100
    assert np.abs(pixels.astype(int) - render_with_operator(tmp_path)).max() <= 1
    scene.save(tmp_path / "saved.png")
    assert np.array_equal(read_png(tmp_path / "saved.png"), pixels)
    assert scene.render((40, 30)).shape == (30, 40, 3)


@pytest.mark.gpu
def test_two_scenes_keep_their_own_settings(all_kinds_store):
    first, second = (
        luxar_blender.open(all_kinds_store, SIZE),
        luxar_blender.open(all_kinds_store, SIZE),
    )
    for node in first.nodes:
        node.solo = node.kind == "points"
    hdr_color = first.render_hdr()
    first.root.intensity = 2
    second.root.visible = False
    np.testing.assert_allclose(first.render_hdr(), 2 * hdr_color, rtol=1e-3, atol=1e-5)
    assert hdr_color.any() and not second.render().any()


@pytest.mark.gpu
def test_dimensions_move_the_slice(tmp_path):
    scene = luxar_blender.open(write_time_lapse(tmp_path / "t.luxar.zarr"), SIZE)
    initial_frame = scene.render()
    scene.dimensions["time"] = 2
    assert dict(scene.dimensions) == {"time": 2}
    assert not np.array_equal(scene.render(), initial_frame)


def test_invalid_input_raises_descriptive_errors(all_kinds_store):
    scene = luxar_blender.open(all_kinds_store)
    with pytest.raises(LuxarError, match="did you mean 'points'"):
        scene["pionts"]
    with pytest.raises(LuxarError, match="opacity is a number from 0 to 1"):
        scene["points"].opacity = 2
    with pytest.raises(LuxarError, match="did you mean 'bloom_strength'"):
        scene.set(bloom_strenght=1)
    with pytest.raises(LuxarError, match="no hidden dimension"):
        scene.dimensions["time"] = 1
    with pytest.raises(AttributeError):
        scene["points"].intensty = 2


def test_settings_round_trip(all_kinds_store):
    scene = luxar_blender.open(all_kinds_store)
    scene.set(background_color="#123456", bloom_enabled=True)
    assert (scene.background_color, scene.get("bloom_enabled")) == ("#123456", True)
    assert Scene().blender == scene.blender == bpy.context.scene
    assert {node.path: node.count for node in scene.nodes}["points"] == 50


def test_close_and_failed_open_release_all_data(all_kinds_store, tmp_path):
    with luxar_blender.open(all_kinds_store):
        assert store_registry.slice_cache.used_bytes
    with pytest.raises(LuxarError):
        luxar_blender.open(tmp_path / "missing.luxar.zarr")
    data = bpy.data
    assert not any((data.objects, data.meshes, data.cameras, data.collections))
    assert len(data.scenes) == 1 and not store_registry.slice_cache.used_bytes


def test_group_propagates_blending_mode_to_children(tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr") as store:
        add_random_node(store, "gsplats", blending_mode="max")
    scene = luxar_blender.open(tmp_path / "a.luxar.zarr")
    scene.root.blending_mode = "volumetric"
    assert get_draw_items()[0].style.blending_mode == "max"
    bpy.ops.luxar.pass_down(key="blending_mode")
    assert get_draw_items()[0].style.blending_mode == "volumetric"
