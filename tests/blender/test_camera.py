"""Camera settings, checked against Blender's own projection of a point."""

import bpy
import numpy as np
import pytest
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Vector
from support import movies, stores
from support.blender import get_depsgraph, import_store, render_with_operator
from support.movies import import_with_top_camera, set_engine

from luxar_blender.blender.dimensions import timeline
from luxar_blender.blender.rendering import sampling
from luxar_blender.blender.rendering.final import FinalRenderer

pytestmark = pytest.mark.gpu

DOT_POSITION = (0.4, 0.25, 0)


@pytest.fixture(scope="module")
def dot_store(tmp_path_factory):
    """A store with one point in view and one behind the camera, so its extent is nonzero."""
    path = tmp_path_factory.mktemp("stores") / "dot.luxar.zarr"
    return movies.write_dots(path, [DOT_POSITION, (0, 0, 6)], 0.08, color=(1, 1, 1))


def compute_moments(intensity):
    """Return the sum, centroid (x, y) and standard deviation (x, y) of `intensity`."""
    rows, columns = np.indices(intensity.shape) + 0.5
    total = intensity.sum()
    centroid = (
        np.array([(intensity * coordinates).sum() for coordinates in (columns, rows)]) / total
    )
    squares = (
        np.array([(intensity * coordinates**2).sum() for coordinates in (columns, rows)]) / total
    )
    return total, centroid, np.sqrt(squares - centroid**2)


def render_hdr_red():
    return FinalRenderer().render(get_depsgraph()).read_hdr()[..., 0].astype(float)


def add_other_camera(scene):
    camera = bpy.data.objects.new("Other", bpy.data.cameras.new("Other"))
    camera.location = (0.8, 0, 4)
    scene.collection.objects.link(camera)
    return camera


def bind_cameras_to_markers(scene):
    scene.timeline_markers.new("a", frame=0).camera = scene.camera
    scene.timeline_markers.new("b", frame=3).camera = add_other_camera(scene)
    scene.frame_set(4)


def add_track_constraint(scene):
    target = bpy.data.objects.new("Target", None)
    target.location = (0.2, 0.6, 0)
    scene.collection.objects.link(target)
    scene.camera.constraints.new("DAMPED_TRACK").target = target
    scene.camera.constraints[0].track_axis = "TRACK_NEGATIVE_Z"


def make_settings_param(**values):
    def prepare(scene):
        for name, value in values.items():
            owner = scene.camera.data if hasattr(scene.camera.data, name) else scene.render
            setattr(owner, name, value)

    return pytest.param(prepare, id=",".join(values))


@pytest.mark.parametrize(
    "prepare",
    [
        make_settings_param(sensor_fit="VERTICAL", sensor_height=30),
        make_settings_param(resolution_x=48, shift_x=0.2, shift_y=-0.1),
        make_settings_param(type="ORTHO", ortho_scale=3, shift_x=-0.1),
        make_settings_param(pixel_aspect_y=1.5),
        make_settings_param(resolution_percentage=150),
        make_settings_param(
            use_border=True, border_min_x=0.41, border_min_y=0.37, border_max_x=0.9
        ),
        bind_cameras_to_markers,
        add_track_constraint,
    ],
)
@pytest.mark.parametrize("engine", ["LUXAR", "CYCLES"])
def test_point_position_matches_blender_projection(scene, dot_store, tmp_path, prepare, engine):
    import_with_top_camera(scene, dot_store)
    set_engine(scene, engine)
    scene.render.dither_intensity = 0
    prepare(scene)
    image = render_with_operator(tmp_path)[::-1, :, 0].astype(float)
    camera = scene.camera.evaluated_get(get_depsgraph())
    expected = (
        np.array(world_to_camera_view(scene, camera, Vector(DOT_POSITION)).xy) * image.shape[::-1]
    )
    assert compute_moments(image)[1] == pytest.approx(expected, abs=0.15)


def test_cropped_region_matches_full_image(scene, dot_store, tmp_path):
    import_with_top_camera(scene, dot_store)
    full_image, render = render_with_operator(tmp_path), scene.render
    render.use_border = render.use_crop_to_border = True
    render.border_min_x, render.border_max_y = 0.6, 0.6
    cropped = render_with_operator(tmp_path)
    assert cropped.any()
    np.testing.assert_array_equal(cropped, full_image[-len(cropped) :, -cropped.shape[1] :])


@pytest.mark.parametrize("clipping", [{"clip_start": 5.5}, {"clip_end": 4.5}])
def test_clip_planes_cull_data(scene, dot_store, clipping):
    import_with_top_camera(scene, dot_store)
    assert render_hdr_red().any()
    setattr(scene.camera.data, *clipping.popitem())
    assert not render_hdr_red().any()


@pytest.mark.parametrize("kind, fstop", [("PERSP", 0.1), ("ORTHO", 2)])
def test_depth_of_field_matches_thin_lens_model(scene, dot_store, kind, fstop):
    import_with_top_camera(scene, dot_store)
    data = scene.camera.data
    data.type, data.ortho_scale, scene.luxar.camera_samples = kind, 3.6, 16
    total, centroid, sigma = compute_moments(render_hdr_red())
    data.dof.use_dof, data.dof.aperture_fstop, data.dof.focus_distance = True, fstop, 5
    assert compute_moments(render_hdr_red())[2] == pytest.approx(sigma, rel=0.02)
    data.dof.focus_object = add_other_camera(scene)
    data.dof.focus_object.location = (1, 1, 2.5)
    blurred = compute_moments(render_hdr_red())
    # Both apertures have radius 0.25, as does the circle of confusion at half the distance.
    radius = 0.25 * 96 / 3.6
    assert blurred[0] == pytest.approx(total, rel=0.02)
    assert blurred[1] == pytest.approx(centroid, abs=0.2)
    assert np.hypot(*blurred[2]) ** 2 - np.hypot(*sigma) ** 2 == pytest.approx(radius**2 / 2, 0.05)


def test_blades_and_ratio_shape_the_aperture(scene):
    dof = bpy.data.cameras.new("Camera").dof
    dof.aperture_blades = 4
    assert np.abs(sampling.sample_aperture(dof, 500)).sum(axis=1).max() == pytest.approx(
        1, abs=0.01
    )
    dof.aperture_blades, dof.aperture_ratio = 0, 2
    assert np.abs(sampling.sample_aperture(dof, 500)).max(axis=0) == pytest.approx(
        (0.5, 1), abs=0.02
    )


def insert_linear_keyframes(owner, name, values):
    for frame, value in values.items():
        setattr(owner, name, value)
        owner.keyframe_insert(name, frame=frame)
    for curve in owner.animation_data.action.layers[0].strips[0].channelbags[0].fcurves:
        curve.keyframe_points[0].interpolation = "LINEAR"


@pytest.mark.parametrize("position, offset", [("CENTER", 0), ("START", 0.5), ("END", -0.5)])
@pytest.mark.parametrize("animated", ["camera", "data"])
def test_motion_blur_integrates_over_shutter_interval(scene, dot_store, animated, position, offset):
    root = import_with_top_camera(scene, dot_store)
    obj, sign = (scene.camera, -1) if animated == "camera" else (root, 1)
    origin, step = obj.location.copy(), Vector((0.6 * sign, 0, 0))
    insert_linear_keyframes(obj, "location", {1: origin - step, 3: origin + step})
    scene.frame_set(2)
    total, centroid, sigma = compute_moments(render_hdr_red())
    scene.render.use_motion_blur, scene.render.motion_blur_position = True, position
    scene.luxar.camera_samples = 12
    blurred, length = compute_moments(render_hdr_red()), 0.5 * 0.6 * 96 / 3.6
    assert blurred[0] == pytest.approx(total, rel=0.02)
    assert blurred[1] == pytest.approx(centroid + np.array([offset * length, 0]), abs=0.1)
    assert blurred[2] ** 2 - sigma**2 == pytest.approx((length**2 / 12, 0), abs=0.3)
    assert (scene.frame_current, scene.frame_subframe) == (2, 0)


@pytest.mark.parametrize("engine", ["LUXAR", "CYCLES"])
def test_f12_motion_blur_matches_final_renderer(scene, dot_store, tmp_path, engine):
    import_with_top_camera(scene, dot_store)
    set_engine(scene, engine)
    insert_linear_keyframes(scene.camera, "location", {1: (-1, 0, 5), 3: (1, 0, 5)})
    scene.frame_set(2)
    scene.render.use_motion_blur, scene.luxar.camera_samples = True, 8
    expected = FinalRenderer().render(get_depsgraph()).read_uint8()[..., :3].astype(int)
    assert np.abs(render_with_operator(tmp_path) - expected).max() <= 1


def test_motion_blur_never_mixes_time_points(scene, tmp_path):
    import_store(stores.write_time_lapse(tmp_path / "a.luxar.zarr"))
    timeline.bind_dimension(scene, "time")
    scene.frame_set(2)
    sharp = render_hdr_red()
    scene.render.use_motion_blur, scene.render.motion_blur_shutter = True, 2
    scene.luxar.camera_samples = 4
    np.testing.assert_allclose(render_hdr_red(), sharp, atol=1e-5)
