import bpy
import numpy as np
import pytest
from support import shared
from support.figures import SIZE, find_blob_centers, make_viewer_config, open_points_scene
from support.stores import compile_store, make_dimension

import luxar_blender
from luxar_blender.blender.tools.picking import add_empty
from luxar_blender.errors import LuxarError

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("scene")]
SQUARE = {
    "vertices": np.float32([[-1, -1, 1], [1, -1, 1], [1, 1, 1], [-1, 1, 1]]),
    "faces": np.uint32([[0, 1, 2], [0, 2, 3]]),
}


def pick_at(scene, x, y):
    """Pick at store position (`x`, `y`, 0)."""
    return scene.pick(round(79.5 + 13.8 * x), round(59.5 - 13.8 * y))


def test_pick_returns_element_of_current_slice(tmp_path):
    grid = [(x, y, 0, t) for t in (0, 1) for x in range(-3, 4) for y in range(-2, 3)]
    labels = [f"é {x} {y} {t}" for x, y, _, t in grid]
    dimensions = [*"xyz", make_dimension("time", 2)]
    scene = open_points_scene(
        tmp_path / "a.luxar.zarr", grid, dimensions=dimensions, labels=labels, radii=0.05
    )
    scene.dimensions["time"] = 1
    for x, y in ((-3, 2), (0, 0), (2, -1)):
        picked = pick_at(scene, x + 0.15, y)
        assert picked.label == f"é {x} {y} 1" and picked.object == scene["dots"].blender
        assert picked.coordinates == {"x": x, "y": y, "z": 0, "time": 1}
        assert picked.values["radius"] == pytest.approx(0.05)
    assert pick_at(scene, 5, 4) is None and scene.pick(-5, 1000) is None

    empty = add_empty(scene.blender, picked)
    bpy.context.view_layer.update()
    unit = scene.root.blender.scale.x
    assert empty.name == picked.label
    assert empty.matrix_world.translation[:] == pytest.approx((2 * unit, 0, -unit), abs=1e-4)

    scene.cut("x>1")
    assert pick_at(scene, 2, -1) is None and pick_at(scene, 0, 0).label == "é 0 0 1"


def test_pick_accounts_for_lens_distortion(tmp_path):
    scene = open_points_scene(tmp_path / "a.luxar.zarr", [(3, 2, 0)], labels=["here"])
    scene.set(chromatic_lens_distortion_enabled=True, chromatic_lens_distortion_x=0.5)
    scene.set(chromatic_lens_focal_length_y=1.5, chromatic_lens_principal_point_y=0.3)
    ((x, y),) = find_blob_centers(scene.render())
    assert scene.pick(round(x), round(y)).label == "here" and pick_at(scene, 3, 2) is None


def test_pick_respects_occlusion_and_blending_mode(tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr", config=make_viewer_config()) as store:
        store.add_points("point", np.float32([[0, 0, 0]]), radii=0.1)
        store.add_mesh("square", **SQUARE, labels=[*"abcd"])
        vertices = np.float32([[2, -2, 0], [2, 0, 0], [2, 2, 0]])
        store.add_lines("line", vertices, widths=0.1, labels=["low", "middle", "high"])
    scene = luxar_blender.open(tmp_path / "a.luxar.zarr", SIZE)
    assert [pick_at(scene, 2, y).label for y in (-1.5, -0.5, 1.5)] == ["low", "middle", "high"]
    assert [pick_at(scene, x, 0.8).label for x in (-0.8, 0.8)] == ["d", "c"]
    assert pick_at(scene, 0, 0).object.name == "point"
    scene["point"].blending_mode = "luminous"
    assert pick_at(scene, 0, 0).object.name == "square"
    scene["square"].blending_mode, scene["square"].opacity = "normal", 0.3
    assert (pick_at(scene, 0, 0).object.name, pick_at(scene, 0.8, 0.8).object.name) == (
        "point",
        "square",
    )
    bpy.ops.mesh.primitive_cube_add(location=(0, -8, 0))
    assert pick_at(scene, 0, 0) is None


def test_a_synapse_of_the_fly_neuron_has_its_label():
    scene = luxar_blender.open(shared.get_reference_scene("real-fly-neuron"), (480, 360))
    scene["presynaptic"].solo = True
    rows, columns = np.nonzero(scene.render().max(axis=2) > 150)
    scene["presynaptic"].solo = False
    picks = [scene.pick(columns[i], rows[i]) for i in range(0, len(rows), len(rows) // 8)]
    synapses = [pick for pick in picks if pick.object.name.endswith("synaptic")]
    assert len(synapses) >= 4 and all(pick.label for pick in synapses)


def test_classes_filter_splats(tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr", config=make_viewer_config()) as store:
        store.add_gsplats(
            "cells",
            centers=np.float32([[-3, 0, 0], [0, 0, 0], [3, 0, 0]]),
            amplitudes=np.ones(3, "f4"),
            cholesky_factors=np.float32([[0.2, 0, 0.2, 0, 0, 0.2]] * 3),
            label_ids=np.uint8([1, 2, 7]),
            label_vocabulary={1: "neuron", 2: "glia, young", 7: "1"},
        )
    scene = luxar_blender.open(tmp_path / "a.luxar.zarr", SIZE)
    cells = scene["cells"]

    def get_visible_classes():
        return [
            scene.pick(round(x), round(y)).class_name for x, y in find_blob_centers(scene.render())
        ]

    assert cells.classes == get_visible_classes() == ["neuron", "glia, young", "1"]
    cells.show_classes(["glia, young", 1])
    assert get_visible_classes() == ["neuron", "glia, young"]
    bpy.context.view_layer.objects.active = cells.blender
    bpy.ops.luxar.toggle_class(number="2")
    assert get_visible_classes() == ["neuron"]
    bpy.ops.luxar.toggle_class(number="1")
    assert get_visible_classes() == []
    scene.set(**{"cells.classes": "1, neuron"})
    assert get_visible_classes() == ["neuron", "1"]
    scene.set(**{"cells.classes": "nerve"})
    with pytest.raises(LuxarError, match="no class 'nerve': it has neuron"):
        scene.render()
