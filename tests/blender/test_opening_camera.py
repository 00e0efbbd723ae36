"""The imported camera, checked against analytic poses in store coordinates."""

import math

import luxar
import numpy as np
import pytest
from luxar import CameraConfig
from support.blender import get_depsgraph, import_store, reset_blend_file
from support.stores import compile_store, make_dimension

from luxar_blender.blender.common.camera import build_camera_view
from luxar_blender.blender.sync.scene_sync import SceneSync
from luxar_blender.render.inputs.frame import get_clip_distances

CORNERS = np.array([[10, -2, -1, 0], [16, 2, 1, 0]], "f4")
TAN_HALF_FOV = math.tan(math.radians(47 / 2))


@pytest.fixture
def import_camera(scene, tmp_path):
    """Return a function that imports a store and returns its camera pose, view and unit."""

    def import_with_config(size=(200, 100), names="xyz", **config):
        dimensions = [*names, make_dimension("time", 2)]
        with compile_store(tmp_path / "a.luxar.zarr", dimensions, config=config or None) as store:
            store.add_points("all", CORNERS)
            store.add_group("group").add_points("marker", np.array([[11, 1, 0, 0]], "f4"))
        scene = reset_blend_file(size)
        import_store(tmp_path / "a.luxar.zarr")
        scene_sync = SceneSync()
        item = scene_sync.sync_items(get_depsgraph())[0]
        view = build_camera_view(get_depsgraph(), scene.camera, size)
        pose = np.linalg.inv(view.world_to_view @ item.matrix)
        pose[:3, :3] *= item.unit
        return pose, view, item.unit

    return import_with_config


def assert_pose(pose, position, right, up):
    np.testing.assert_allclose(pose[:3, [3, 0, 1]].T, [position, right, up], atol=1e-4)


@pytest.mark.parametrize(("size", "fov_scale"), [((200, 100), 1), ((100, 200), 0.5)])
def test_default_framing_depends_on_aspect_ratio(import_camera, size, fov_scale):
    pose, view, _ = import_camera(size)
    assert_pose(pose, (13, 0, 1 + 3 / (0.75 * TAN_HALF_FOV * fov_scale)), (1, 0, 0), (0, 1, 0))
    assert view.projection[1, 1] == pytest.approx(1 / TAN_HALF_FOV)


def test_authored_pose_and_fov_preset_are_applied(import_camera):
    camera = CameraConfig(position=(20, 0, 0), target=(13, 0, 0), up=(0, 0, 1), fov_preset="35mm")
    pose, view, _ = import_camera(camera=camera)
    assert_pose(pose, (20, 0, 0), (0, 1, 0), (0, 0, 1))
    assert view.projection[1, 1] == pytest.approx(1 / math.tan(math.radians(63 / 2)))


def test_a_view_from_straight_above_has_x_up(import_camera):
    pose, *_ = import_camera(camera=CameraConfig(position=(0, 9, 0)))
    assert_pose(pose, (0, 9, 0), (0, 0, 1), (1, 0, 0))


def test_a_target_node_is_framed(import_camera):
    pose, *_ = import_camera(camera=CameraConfig(target_node="marker"))
    assert_pose(pose, (11, 1, 1 + 5 / (0.75 * TAN_HALF_FOV)), (1, 0, 0), (0, 1, 0))


def test_view_axis_is_resolved_by_dimension_name(import_camera):
    pose, *_ = import_camera(names="zyx", camera=CameraConfig(view_axis="xz", up=(-1, 0, 0)))
    assert_pose(pose, (13, -2 - 3 / (0.75 * TAN_HALF_FOV), 0), (0, 0, 1), (-1, 0, 0))


def test_an_orthographic_camera_shows_the_height_at_the_target(import_camera):
    camera = CameraConfig(position=(13, 0, 10), target=(13, 0, 0), zoom=2)
    _, view, unit = import_camera(control_type="ortho", camera=camera)
    assert view.is_orthographic
    assert 2 / view.projection[1, 1] / unit == pytest.approx(2 * 10 * TAN_HALF_FOV / 2, rel=1e-5)


def test_first_matching_waypoint_sets_camera(import_camera):
    waypoints = [
        luxar.Waypoint(when={"time": time}, camera=CameraConfig(position=(13, 0, z)))
        for time, z in ((1, 5), (0, 6), (0, 7))
    ]
    assert_pose(import_camera(waypoints=waypoints)[0], (13, 0, 6), (1, 0, 0), (0, 1, 0))


def test_authored_clip_planes_apply_without_dynamic_clipping(import_camera):
    camera = CameraConfig(position=(13, 0, 10), near=9.5, far=10.5)
    _, view, unit = import_camera(dynamic_clipping_enabled=False, camera=camera)
    assert np.divide(get_clip_distances(view), unit) == pytest.approx((9.5, 10.5), rel=1e-4)


def test_dynamic_clip_planes_tightly_enclose_data(import_camera):
    _, view, unit = import_camera(
        camera=CameraConfig(position=(13, 0, 10), target=(13, 0, 0), far=2)
    )
    scene_sync = SceneSync()
    scene_sync.sync_items(get_depsgraph())
    near, far = np.divide(get_clip_distances(scene_sync.fit_view(view)), unit)
    assert 8 < near < 9 and 11 < far < 12
