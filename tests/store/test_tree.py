"""The node tree: transforms, additive LODs, LOD groups and partitions."""

import luxar
import numpy as np
import pytest
from support import stores
from support.reading import assert_valid_geometry, copy_store, read_all_leaves, rewrite_array
from support.stores import add_random_node, compile_store

from luxar_blender.store.pieces import pieces, select_coarsest_level
from luxar_blender.store.scene import open_store
from luxar_blender.store.streaming.lod_selection import LodSelector, Viewpoint

XYZ = (0, 1, 2)
PERSPECTIVE = np.array([[2, 0, 0, 0], [0, 2, 0, 0], [0, 0, -1, -0.1], [0, 0, -1, 0]])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("tree") / "My scene.luxar.zarr"
    with compile_store(path, encoding="precision") as scene:
        group = scene.add_group("zebra", transform=luxar.translate(10, 0, 0))
        add_random_node(group, "points", "same", transform=luxar.scale(2, 2, 2))
        add_random_node(scene.add_group("ant"), "points", "same")
        for kind in ("points", "lines", "mesh"):
            order = {"method": "radial"} if kind == "mesh" else {"seed": 0}
            options = {"line_type": "segments"} if kind == "lines" else {}
            add_random_node(scene, kind, count=60, additive_lod={"n_lods": 3, **order}, **options)
        add_random_node(
            scene, "points", "parts", 240, partition={"max_elements": 60}, colors=None, radii=0.1
        )
        for name, selector in (("levels", "screen-area"), ("spans", "coverage")):
            levels = scene.add_lod_group(name, selector=selector)
            for level, coverage in enumerate((0.0, 0.01, 0.25)):
                add_random_node(
                    levels, "points", f"level{level}", 50 + level, coverage_fraction=coverage
                )
    return open_store(path)


def make_viewpoint(distance, x=0.0):
    return Viewpoint(np.array(luxar.translate(-x, 0, -distance), float), PERSPECTIVE, (800, 800))


def test_objects_are_listed_in_creation_order(store):
    paths = [
        "",
        "zebra",
        "zebra/same",
        "ant",
        "ant/same",
        "points",
        "lines",
        "mesh",
        "parts",
        "levels",
        "spans",
    ]
    assert [node.path for node in store.objects()] == paths and store.name == "My scene"
    assert [(n.element_count, n.display_kind) for n in store.root.children[-3:-1]] == [
        (240, "points"),
        (52, "points"),
    ]


def test_transforms_compose_and_apply_to_bounds(store):
    leaf = store.nodes["zebra/same"]
    assert (leaf.compute_world_transform() @ [1, 1, 1, 1]).tolist() == [12, 2, 2, 1]
    np.testing.assert_allclose(store.get_bounds(leaf), store.read(leaf).bounds, atol=1e-6)
    np.testing.assert_allclose(store.get_bounds(leaf.parent), 2 * store.get_bounds(leaf), atol=1e-6)


@pytest.mark.parametrize("kind", ["points", "lines", "mesh"])
def test_sub_lods_concatenate_to_full_geometry(store, kind):
    def get_sorted_corners(positions, indices):
        return sorted(positions[indices].reshape(len(indices), -1).tolist())

    geometry, data = store.read(store.nodes[kind]), getattr(stores, kind)(60)
    assert_valid_geometry(geometry)
    source_indices = {
        "points": np.arange(60),
        "lines": np.arange(60).reshape(-1, 2),
        "mesh": data.get("faces"),
    }
    indices = getattr(geometry, "segments", getattr(geometry, "faces", np.arange(geometry.count)))
    assert get_sorted_corners(geometry.positions, indices) == get_sorted_corners(
        next(iter(data.values())), source_indices[kind]
    )
    preview = store.build_query(store.nodes[kind], max_sub_lods=1).read()
    assert 0 < preview.count < geometry.count and geometry.rows is None
    np.testing.assert_array_equal(preview.positions, geometry.positions[: len(preview.positions)])


def test_sub_lods_may_have_different_attribute_arrays(tmp_path):
    with compile_store(path := tmp_path / "a.luxar.zarr") as scene:
        add_random_node(scene, "points", count=6, additive_lod={"n_lods": 3, "seed": 0})
    rewrite_array(path, "points/additive_0/colors", np.full((2, 3), 51, np.uint8))
    rewrite_array(path, "points/additive_1/colors", np.full((2, 4), 0.5, np.float32))
    with stores.edit_metadata(path, "points/additive_2") as sub_lod:
        sub_lod["attributes"].update(has_colors=False, has_radii=False)
    geometry = read_all_leaves(path)["points"]
    np.testing.assert_allclose(geometry.colors[::2], [[0.2, 0.2, 0.2, 1], [0.5] * 4, [1] * 4])
    assert geometry.radii[4:].tolist() == [0.5, 0.5]


def test_parts_lie_within_their_split_planes(store):
    parts = pieces(store.nodes["parts"], (2, 0, 1))
    assert [piece.leaf.name for piece in parts] == [f"part_{i}" for i in range(len(parts))]
    assert len(parts) > 3 and sum(piece.leaf.element_count for piece in parts) == 240
    for piece in parts:
        positions = store.read(piece.leaf, store.slice(displayed="zxy")).positions
        assert piece.partition is store.nodes["parts"] and piece.splits
        for axis, split, above in piece.splits:
            assert ((positions[:, axis] - split) * (1 if above else -1) > -1e-6).all()
    assert not any(piece.splits for piece in pieces(store.nodes["parts"], (0,)))


def test_lod_group_selects_one_level(store):
    assert [piece.leaf.name for piece in pieces(store.nodes["levels"], XYZ)] == ["level2"]
    assert [
        piece.leaf.name for piece in pieces(store.nodes["levels"], XYZ, select_coarsest_level)
    ] == ["level0"]


def get_selected_levels(store, path, *viewpoints):
    selector = LodSelector(store, store.nodes[path])
    return [
        int(selector.select_pieces(store.initial_slice, view)[0].leaf.name[-1])
        for view in viewpoints
    ]


def test_lod_selection_uses_screen_area_with_hysteresis(store):
    """The area is about (2 / d)² (d + 1) / (d - 1), which is 0.25 near d = 4.8."""
    distances = 100, 10, 4.9, 4.5, 4.9, 5.5, 0.1
    assert get_selected_levels(store, "levels", *map(make_viewpoint, distances)) == [
        0,
        1,
        1,
        2,
        2,
        1,
        2,
    ]
    assert get_selected_levels(store, "levels", make_viewpoint(3, x=50)) == [0]
    assert get_selected_levels(store, "spans", *map(make_viewpoint, (1000, 100, 10))) == [0, 1, 2]


def test_lod_selection_uses_projected_footprint(store, tmp_path):
    path = copy_store(store.location, tmp_path)
    for level, footprint in enumerate((0.1, 0.01, 0.001)):
        with stores.edit_metadata(path, f"levels/level{level}") as node:
            node["attributes"]["level_stats"] = {
                "median_footprint": footprint,
                "footprint_dims": [0, 1, 2],
            }
    distances = 5, 5.5, 6, 5.5, 60  # 0.01 projects to 1.5 pixels at 5.33 and to 1.35 at 5.93
    assert get_selected_levels(open_store(path), "levels", *map(make_viewpoint, distances)) == [
        2,
        2,
        1,
        1,
        0,
    ]


def test_off_screen_parts_are_culled(store):
    selector = LodSelector(store, store.nodes["parts"])
    all_parts, visible_parts = (
        selector.select_pieces(store.initial_slice, view)
        for view in (make_viewpoint(9), make_viewpoint(3, 4.5))
    )
    assert len(all_parts) == len(store.nodes["parts"].children) and 0 < len(visible_parts) < len(
        all_parts
    )
    assert {*visible_parts} < {*all_parts}
    levels = LodSelector(store, store.nodes["levels"])
    assert (
        levels.select_pieces(store.initial_slice, make_viewpoint(100), finest=True)[0].leaf.name
        == "level2"
    )
