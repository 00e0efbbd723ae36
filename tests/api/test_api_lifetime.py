"""The API after `close()`, with several stores, on other threads and after a fork."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import bpy
import pytest
from support.stores import add_random_node, compile_store, make_dimension, write_time_lapse

import luxar_blender
from luxar_blender.api import Scene
from luxar_blender.blender.objects import index
from luxar_blender.errors import LuxarError

pytestmark = pytest.mark.usefixtures("scene")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_time_lapse(tmp_path_factory.mktemp("api") / "lapse.luxar.zarr")


def list_calls(scene, path):
    """Return calls that cover each way in which the API reaches Blender."""
    node, dimensions = scene["points"], scene.dimensions
    return [
        *(scene.render, scene.auto_exposure, node.histogram, node.convert, node.remove),
        *(lambda: scene.pick(1, 1), lambda: scene.add(path), lambda: scene["points"]),
        *(lambda: scene.root, lambda: scene.size, lambda: scene.set(exposure=1)),
        *(lambda: node.path, lambda: setattr(node, "opacity", 0.5), lambda: node.cut("x>0")),
        *(lambda: dimensions["time"], lambda: dimensions.__setitem__("time", 1)),
        lambda: len(dimensions),
    ]


def test_use_after_close_names_the_remedy(path):
    with luxar_blender.open(path) as scene:
        calls, node, wrapper = list_calls(scene, path), scene["points"], Scene()
        nodes, dimensions = {node}, scene.dimensions
        wrapper.close()
    scene.close()
    for call in calls:
        with pytest.raises(LuxarError, match="closed; open its store again"):
            call()
    assert node in nodes and all("unavailable" in repr(x) for x in (scene, node, dimensions))


@pytest.mark.gpu
def test_pick_result_is_valid_after_close(path):
    with luxar_blender.open(path, (64, 48)) as scene:
        y, x = divmod(int(scene.render_hdr().sum(axis=2).argmax()), 64)
        picked = scene.pick(x, y)
    assert picked.object is None and picked.coordinates["time"] == pytest.approx(0)


def test_calls_from_worker_thread_raise(path):
    scene = luxar_blender.open(path)
    calls = [*list_calls(scene, path), scene.close, Scene, lambda: luxar_blender.open(path)]
    with ThreadPoolExecutor(1) as pool:
        for call in calls:
            with pytest.raises(LuxarError, match="only on the main thread"):
                pool.submit(call).result()
    assert scene["points"].count == 200 and len(bpy.data.scenes) == 2


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_calls_from_forked_process_raise(path):
    scene = luxar_blender.open(path)
    calls = [*list_calls(scene, path), scene.close, lambda: luxar_blender.open(path)]

    def run_calls():
        for call in calls:
            with pytest.raises(LuxarError, match="spawn"):
                call()

    process = multiprocessing.get_context("fork").Process(target=run_calls, daemon=True)
    process.start()
    process.join(20)
    assert process.exitcode == 0


def test_root_is_that_of_the_first_store(path, four_kinds):
    scene = luxar_blender.open(path)
    first, second = scene.root, scene.add(four_kinds)
    assert scene.root == first and scene.roots == [first, second]
    with pytest.raises(LuxarError, match=r"write one of \['four', 'lapse'\]"):
        scene["/"]
    first.remove()
    assert scene.root == second
    with pytest.raises(LuxarError, match="has been removed"):
        first.opacity = 0.5
    with pytest.raises(LuxarError, match="scale must be one of auto"):
        scene.add(path, scale="bogus")


def test_a_number_is_a_position_and_a_string_a_category(tmp_path):
    channel = make_dimension("channel", 3, categories=["1", "2", "3"])
    with compile_store(tmp_path / "a.luxar.zarr", [*"xyz", channel]) as store:
        add_random_node(store, "points", ndim=4, extend_to_all=["channel"])
    dimensions = luxar_blender.open(tmp_path / "a.luxar.zarr").dimensions
    for value, expected in ((1, 1), ("1", 0)):
        dimensions["channel"] = value
        assert dimensions["channel"] == expected


def test_lookups_share_one_index_and_follow_changes(four_kinds):
    scene = luxar_blender.open(four_kinds)
    points, name_index = scene["points"].blender, index.get_name_index(scene.blender)
    assert scene["group/lines"].kind == "lines"
    assert index.get_name_index(scene.blender) is name_index
    points.name = "renamed"
    assert scene["renamed"].blender == points
    bpy.data.objects.remove(points)
    with pytest.raises(LuxarError, match="no node 'points'"):
        scene["points"]


def test_close_keeps_objects_linked_to_another_scene(four_kinds, scene):
    opened = luxar_blender.open(four_kinds)
    scene.collection.objects.link(opened["mesh"].blender)
    opened["points"].convert()
    opened.close()
    assert bpy.data.objects.keys() == ["mesh"] and not bpy.data.materials
