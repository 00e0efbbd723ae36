"""Images in a Blender scene, through the Python API."""

import bpy
import numpy as np
import pytest
import tifffile
import zarr
from support.blender import InteractiveSceneSync, render_with_operator
from support.images import describe_channels, make_voxels, write_ome_zarr

import luxar_blender
from luxar_blender.blender.annotations import scale
from luxar_blender.blender.common.evaluation import evaluate_depsgraph
from luxar_blender.blender.rendering.final import FinalRenderer
from luxar_blender.blender.ui.histogram import get_histogram
from luxar_blender.errors import LuxarError

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("scene")]
VOXELS = make_voxels((3, 2, 6, 24, 32), "u1", high=200)


def open_unscaled(path, shape=VOXELS.shape):
    """Open an image with one pixel for each voxel."""
    scene = luxar_blender.open(path, (shape[-1], shape[-2]))
    scene.blender.camera.data.ortho_scale = scene.nodes[0].blender.dimensions.y
    return scene


@pytest.fixture
def time_lapse(tmp_path):
    extra = describe_channels((0, 255), (0, 255), colors=("FF0000", "00FF00"))
    path = write_ome_zarr(tmp_path / "a.zarr", VOXELS, "tczyx", (1, 1, 2, 0.5, 0.5), extra=extra)
    zarr.open_group(path / "labels", attributes={"ome": {"labels": ["cells"]}})
    labels = np.zeros(VOXELS.shape[2:], "u4")
    labels[2:4, 4:8, 20:26] = 70_000
    colors = {"image-label": {"colors": [{"label-value": 70_000, "rgba": [0, 0, 255, 255]}]}}
    write_ome_zarr(path / "labels" / "cells", labels, scales=(2, 0.5, 0.5), extra=colors)
    return path


def test_image_opens_as_fiji_shows_it_with_time_on_the_timeline(time_lapse, tmp_path):
    scene = open_unscaled(time_lapse)
    assert [(node.kind, node.visible) for node in scene.nodes] == [("volume", True)] * 2 + [
        ("volume", False)
    ]
    assert (scene.blender.frame_end, scene["c0"].window_max) == (3, 255)
    for step, expected in enumerate(VOXELS.max(axis=2)):
        scene.blender.frame_set(step + 1)
        assert np.array_equal(scene.render()[..., :2].transpose(2, 0, 1), expected)
    with bpy.context.temp_override(scene=scene.blender):
        assert np.array_equal(render_with_operator(tmp_path), scene.render())

    scene.set(projection="min")
    scene["c1"].projection = "max"
    assert scene["c0"].projection == "min"
    assert np.array_equal(scene.render()[..., 0], VOXELS[2, 0].min(axis=0))
    assert np.array_equal(scene.render()[..., 1], VOXELS[2, 1].max(axis=0))


def test_picking_gives_the_voxel_and_its_label(time_lapse):
    scene = open_unscaled(time_lapse)
    scene.dimensions["t"] = 1
    picked, column = scene.pick(21, 5), VOXELS[1, :, :, 5, 21]
    channel, z = np.unravel_index(column.argmax(), column.shape)
    assert picked.object == scene.nodes[channel].blender and picked.values == {
        "value": column.max()
    }
    assert picked.coordinates == {"x": 10.5, "y": 2.5, "z": 2 * z, "t": 1}
    labels = scene["cells labels"]
    labels.visible, labels.opacity = True, 1
    assert scene.pick(21, 5).label == "70000" and scene.pick(2, 20).label == ""
    assert scene.render()[5, 21].tolist() == [0, 0, 255]


def test_contrast_tools_and_annotations_use_the_voxels(tmp_path):
    voxels = np.random.default_rng(0).normal(100, 3, (8, 48, 64)).astype("f4")
    voxels[3:5, 10:30, 10:30] += 900
    scene = open_unscaled(write_ome_zarr(tmp_path / "a.zarr", voxels), voxels.shape)
    (node,) = scene.nodes
    assert node.histogram()[0].sum() == node.count == voxels.size
    node.auto_contrast(1, 99)
    assert (node.window_min, node.window_max) == pytest.approx(
        np.percentile(voxels, (1, 99)), rel=0.01
    )
    node.subtract_background()
    assert 104 < node.window_min < 112
    plain = scene.render()
    with bpy.context.temp_override(scene=scene.blender), InteractiveSceneSync() as scene_sync:
        scene_sync.wait_for_items()
        assert get_histogram(scene_sync.drawn_instances[0]).value_range[1] > 900
    scene.set(scale_bar_enabled=True, legend_enabled=True, color_bar_enabled=True)
    assert (scene.render((320, 240)) != 0).mean() > (plain != 0).mean() / 10
    assert [obj.type for obj in node.convert(directory=tmp_path)] == ["VOLUME"]


def measure_scale_bar(scene):
    renderer = FinalRenderer()
    request = renderer.build_request(evaluate_depsgraph(scene.blender))
    space = scale.find_measured_space(scene.blender, renderer.scene_sync, ())
    return scale.build_scale_bar(
        scene.blender.luxar, request.config, space, (), request.frame.view, 1, 1
    )


def test_missing_voxel_size_is_reported_and_can_be_entered(tmp_path):
    metadata = {"axes": "ZYX", "unit": "um"}
    tifffile.imwrite(
        tmp_path / "a.tif", VOXELS[0, 0], imagej=True, resolution=(2, 2), metadata=metadata
    )
    with pytest.warns(UserWarning, match="no voxel size along z"):
        scene = open_unscaled(tmp_path / "a.tif")
    assert scene.root.voxel_size == "x=0.5 µm, y=0.5 µm, z=?"
    fraction, label = measure_scale_bar(scene)
    assert (fraction * 16, label) == (pytest.approx(2), "2 µm")
    scene.blender.camera.rotation_euler.z += 0.7
    with pytest.raises(LuxarError, match="no voxel size"):
        measure_scale_bar(scene)
    scene.set(voxel_size="z=2000 nm")
    assert measure_scale_bar(scene) == (pytest.approx(fraction), label)
    width, _, depth = scene.nodes[0].blender.dimensions
    assert depth / width == pytest.approx(12 / 16)
    for text in ("1, 1 um", "1, 1, 1", "z=0 um", "0,5 um", "z=1 s"):
        with pytest.raises(LuxarError, match="voxel_size is"):
            scene.root.voxel_size = text


@pytest.mark.parametrize("voxel_size", [None, (2.0, 0.5, 0.5)])
def test_fit_lines_up_with_its_volume_and_compare_separates_them(tmp_path, voxel_size):
    from luxar.gsplats.gsplat_data import GSplatData

    voxels, indices = np.zeros(VOXELS.shape[2:], "u1"), np.array([(1, 5, 7), (4, 17, 25)])
    voxels[*indices.T] = 255
    scene = open_unscaled(write_ome_zarr(tmp_path / "a.zarr", voxels, scales=(2, 0.5, 0.5)))
    raw, sizes = scene.render(), np.float32(voxel_size or (1, 1, 1))
    GSplatData(
        centers=np.float32(indices * sizes),
        amplitudes=np.float32([1, 2]),
        cholesky_factors=np.float32([[sizes[0] / 5, 0, sizes[1] * 0.8, 0, 0, sizes[2] * 0.8]] * 2),
        stats={"voxel_size": [*voxel_size], "physical_coordinates": True} if voxel_size else {},
    ).save(tmp_path / "a.gsplats.zarr")
    scene.add(tmp_path / "a.gsplats.zarr")
    scene.set(compare_in_render=True, compare_mode="volumes")
    image = scene.render()
    assert np.array_equal(image[:, :14], raw[:, :14])
    fit_side = image[:, 18:, 0].astype(float)
    centroid = (np.indices(fit_side.shape) * fit_side).sum(axis=(1, 2)) / fit_side.sum()
    assert (fit_side > 0).sum() > 4 and centroid == pytest.approx((17, 25 - 18), abs=0.2)
