import base64
import json
import math
import shutil
import sys

import bpy
import luxar
import numpy as np
import pytest
from mathutils import Matrix
from support import shared
from support.blender import assert_images_similar, read_png
from support.figures import SIZE, make_viewer_config
from support.stores import add_random_node, compile_store, make_dimension

import luxar_blender
from luxar_blender.cli import run
from luxar_blender.errors import LuxarError

pytestmark = pytest.mark.usefixtures("scene")


def write_store(path, settings):
    rng = np.random.default_rng(0)
    positions = np.c_[rng.uniform(-1, 1, (600, 3)), np.arange(600) % 3].astype("f4")
    positions[:, 0] += 5
    with compile_store(path, [*"xyz", make_dimension("time", 3)], config=settings) as store:
        add_random_node(store, "points", count=600, positions=positions)
    return path


def compile_with_look(look, path):
    return write_store(path, vars(luxar.ViewerConfig.from_file(look)))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A store whose waypoint overrides the camera and the exposure at time 2."""
    waypoint_camera = luxar.CameraConfig(position=(0, 9, 1))
    waypoint = luxar.Waypoint(when={"time": 2}, camera=waypoint_camera, rendering={"exposure": -3})
    settings = make_viewer_config(
        {"position": (5, 0, 5), "target": (5, 0, 0)}, title="Kept", waypoints=[waypoint]
    )
    return write_store(tmp_path_factory.mktemp("looks") / "a.luxar.zarr", settings)


def open_edited_scene(store, size, camera_type):
    """Open `store` and change the settings, root transform and camera that a look exports."""
    scene = luxar_blender.open(store, size)
    scene.set(time=2, exposure=0.7, tone_mapping="AgX", background_color="#102030")
    scene.set(bloom_enabled=True, bloom_strength=0.1, vignette_enabled=True, global_gamma=1.2)
    root = scene.root.blender
    root.matrix_world = Matrix.Rotation(0.4, 4, "Z") @ Matrix.Scale(0.6, 4) @ root.matrix_world
    camera = scene.blender.camera = bpy.data.objects.new("Mine", bpy.data.cameras.new("Mine"))
    scene.blender.collection.objects.link(camera)
    camera.data.type, camera.data.lens, camera.data.ortho_scale = camera_type, 40, 11
    rotation = Matrix.Rotation(1.1, 4, "X") @ Matrix.Rotation(0.3, 4, "Z")
    camera.matrix_world = rotation @ Matrix.Translation((0.5, 0, 14))
    return scene


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["PERSP", "ORTHO"])
def test_exported_look_round_trips_through_compiler_api_and_cli(store, tmp_path, kind):
    scene, look = open_edited_scene(store, SIZE, kind), tmp_path / "look.json"
    scene.export_look(look)
    assert luxar.ViewerConfig.from_file(look).title == "Kept"
    expected = scene.render()
    assert_images_similar(
        expected,
        luxar_blender.open(compile_with_look(look, tmp_path / "b.luxar.zarr"), SIZE).render(),
    )

    other = luxar_blender.open(store, SIZE)
    other.set(fxaa_enabled=True)
    with pytest.warns(UserWarning, match="keyframes of exposure"):
        other.import_look(look)
    assert_images_similar(expected, other.render())

    options = ["--size", "160x120", "--set", f"look={look}"]
    assert run(["render", str(store), "-o", str(tmp_path / "a.png"), *options]) == 0
    assert_images_similar(expected, read_png(tmp_path / "a.png"))


@pytest.fixture(scope="module")
def viewer():
    shared.require_resource(
        shared.REFERENCE_DIRECTORY.is_dir() and shutil.which("chromium"), "no viewer to run"
    )
    sys.path.append(str(shared.REFERENCE_DIRECTORY))
    import viewer

    with viewer.launch(angle="gl-egl") as session:
        yield session


def test_look_round_trips_through_luxar_viewer(viewer, store, tmp_path):
    size, look = (320, 240), tmp_path / "look.json"
    scene = open_edited_scene(store, size, "PERSP")
    scene.export_look(look)
    compiled_store = compile_with_look(look, tmp_path / "b.luxar.zarr")
    with viewer.open(compiled_store, size) as (page, _):
        pixels = np.frombuffer(base64.b64decode(page.evaluate("oracle.pixels()")), "u1")
        page.keyboard.press("Control+Shift+S")
        snapshot = page.evaluate("window.__luxarDebug.lastExportedState")
    viewer_image = pixels.reshape(240, 320, 4)[::-1, :, :3]
    shared.assert_matches_reference(viewer_image, scene.render())

    look.write_text(json.dumps(snapshot))
    other = luxar_blender.open(compiled_store, size)
    other.set(time=0, exposure=3, control_type="orbit")
    other.import_look(look)
    shared.assert_matches_reference(viewer_image, other.render())


def test_export_warns_about_unsupported_settings(store, tmp_path):
    scene = luxar_blender.open(store)
    scene["points"].gamma = 2
    scene.set(invert_enabled=True, detector_noise_readout_sigma=0.5)
    scene.blender.camera.data.shift_x, scene.blender.camera.data.angle_y = 0.1, math.radians(5)
    scene.root.blender.scale.x *= 2
    with pytest.warns(UserWarning) as records:
        scene.export_look(tmp_path / "look.json")
    messages = " ".join(str(warning.message) for warning in records)
    for fragment in (
        "edits of nodes, inversion",
        "readout_sigma",
        "shift",
        "5.0° as 10°",
        "stretched",
    ):
        assert fragment in messages
    assert luxar.ViewerConfig.from_file(tmp_path / "look.json").detector_noise_readout_sigma == 0.1


def test_import_accepts_bom_and_utf16_and_rejects_invalid_files(tmp_path):
    scene = luxar_blender.open(write_store(tmp_path / "a.luxar.zarr", None))
    look = tmp_path / "look.json"
    for stops, encoding in enumerate(("utf-8-sig", "utf-16"), 1):
        look.write_text(json.dumps({"exposure": stops, "global_gamma": None}), encoding)
        scene.import_look(look)
        assert (scene.exposure, scene.global_gamma) == (stops, 1)
    for text, message in (
        ("{exposure: 1}", "not JSON"),
        ("[]", "none of the"),
        ('{"a": 1}', "none of"),
    ):
        look.write_text(text)
        with pytest.raises(LuxarError, match=message):
            scene.import_look(look)
    with pytest.raises(LuxarError, match="cannot read"):
        scene.import_look(tmp_path)
    assert scene.exposure == 2
