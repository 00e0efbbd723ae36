"""Inheritance, layers and colormap windows, as authored and as edited."""

import luxar
import numpy as np
import pytest
from support.stores import add_random_node, compile_store

from luxar_blender.core import colormaps
from luxar_blender.store.model.appearance import (
    get_authored_chain,
    get_style_cache_key,
    resolve_style,
    solve_look_for_window,
)
from luxar_blender.store.pieces import pieces
from luxar_blender.store.scene import open_store

CUSTOM_COLORMAP = np.random.default_rng(0).integers(256, size=(256, 3)).astype(np.uint8)


def add_colormapped_points(parent, name, low=10, high=30, **attributes):
    scalars = np.linspace(low, high, 5, dtype=np.float32)
    add_random_node(
        parent,
        "points",
        name,
        5,
        colors=None,
        scalars=scalars,
        **{"colormap": "fire", **attributes},
    )


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("looks") / "a.luxar.zarr"
    with compile_store(path) as scene:
        group = scene.add_group(
            "group",
            intensity=2,
            offset=0.1,
            gamma=4,
            opacity=0.5,
            layer_order=3,
            blending_mode="volumetric",
        )
        add_random_node(
            group, "points", count=5, intensity=3, offset=0.2, gamma=4, opacity=0.5, visible=False
        )
        add_random_node(group, "mesh", count=5, layer_order=-1)
        add_colormapped_points(group, "mapped")
        add_colormapped_points(scene, "fitted")
        add_colormapped_points(scene, "fitted alike")
        add_colormapped_points(scene, "windowed", intensity=0.05, offset=-0.25)
        add_colormapped_points(scene, "constant", 7, 7)
        add_colormapped_points(scene, "custom", colormap=CUSTOM_COLORMAP)
        add_colormapped_points(scene, "own layer", layer=True, gamma=9, visible=False)
        add_random_node(
            scene, "gsplats", "coloured", 5, intensity=0.5, amplitudes=np.float32([2, 4, 4, 4, 4])
        )
        layer = scene.add_group("layer", layer=True, blending_mode="max")
        add_colormapped_points(layer, "first", blending_mode="normal")
        add_colormapped_points(layer, "second", 0, 100)
        add_random_node(layer, "points", "plain", 5)
        add_random_node(layer, "points", "inner", 5, layer=True, blending_mode="opaque")
        levels = scene.add_lod_group("levels", layer=True, selector="screen-area")
        add_colormapped_points(levels, "coarse", 0, 5, coverage_fraction=0.0)
        add_colormapped_points(levels, "fine", 0, 8, coverage_fraction=0.1)
    return open_store(path)


def build_chain(store, path, edits=None):
    authored_chain = get_authored_chain(store.nodes[path])
    return tuple(
        (node, look._replace(**(edits or {}).get(node.path, {}))) for node, look in authored_chain
    )


def resolve_leaf_style(store, path, edits=None):
    return resolve_style(build_chain(store, path, edits))


def test_attributes_compose_down_the_hierarchy(store):
    actual = resolve_leaf_style(store, "group/points")
    assert (actual.intensity, actual.gamma, actual.opacity, actual.layer_order) == (6, 10, 0.25, 3)
    assert actual.offset == pytest.approx(0.3) and actual.blending_mode == "volumetric"
    mesh = resolve_leaf_style(store, "group/mesh")
    assert (mesh.blending_mode, mesh.layer_order) == ("opaque", -1)
    assert resolve_leaf_style(store, "fitted").blending_mode == "additive"


def test_layers_control_visibility_gamma_and_blending(store):
    assert store.nodes["group/points"].visible and not store.nodes["own layer"].visible
    assert resolve_leaf_style(store, "own layer").gamma == 5
    assert resolve_leaf_style(store, "layer/first").blending_mode == "max"
    assert resolve_leaf_style(store, "layer/inner").blending_mode == "opaque"
    plain = resolve_leaf_style(store, "layer/plain")
    assert (plain.intensity, plain.offset, plain.colormap) == (1, 0, None)


EXPECTED_WINDOWS = {
    "fitted": (10, 30),
    "windowed": (5, 25),
    "constant": (6.5, 7.5),
    "group/mapped": (4, 14),  # intensity 2 / 20, offset 0.1 - 10 / 20
    "own layer": (10, 30),
    "layer/first": (10, 30),
    "layer/second": (10, 30),
    "levels/coarse": (0, 5),
    "levels/fine": (0, 8),
}


@pytest.mark.parametrize("path", EXPECTED_WINDOWS)
def test_colormap_window_matches_expected(store, path):
    assert resolve_leaf_style(store, path).window == pytest.approx(EXPECTED_WINDOWS[path])


@pytest.mark.parametrize("path", [*EXPECTED_WINDOWS, "layer/plain", "group/points"])
@pytest.mark.parametrize("field", ["intensity", "offset", "gamma"])
def test_style_is_continuous_in_every_ancestor_attribute(store, path, field):
    def get_style_values(edits):
        actual = resolve_leaf_style(store, path, edits)
        return np.array([*actual.window, actual.intensity, actual.offset, actual.gamma])

    for node in store.nodes[path].get_ancestors():
        change = np.abs(
            get_style_values({node.path: {field: getattr(node.look, field) - 1e-6}})
            - get_style_values({})
        )
        assert change.max() < 1e-3 and (change.any() or field == "gamma")


def test_identity_intensity_and_offset_do_not_refit_window(store):
    assert resolve_leaf_style(
        store, "windowed", {"windowed": {"intensity": 1, "offset": 0}}
    ).window == (
        0,
        1,
    )


@pytest.mark.parametrize("path", EXPECTED_WINDOWS)
def test_any_ancestor_can_set_the_window(store, path):
    for node in store.nodes[path].get_ancestors():
        look = solve_look_for_window(build_chain(store, path), node, (-3, 250))
        assert resolve_leaf_style(store, path, {node.path: look._asdict()}).window == pytest.approx(
            (-3, 250)
        )


def test_switching_colormap_resets_window_or_intensity(store):
    mapped = resolve_leaf_style(store, "coloured", {"coloured": {"colormap": "ice"}})
    assert mapped.colormap is colormaps.get_colormap_table(
        "ice"
    ) and mapped.window == pytest.approx((2, 4))
    plain = resolve_leaf_style(store, "windowed", {"windowed": {"colormap": "none"}})
    assert (plain.colormap, plain.intensity, plain.offset) == (None, 1, 0)
    assert (
        resolve_leaf_style(store, "group/points", {"group": {"colormap": "ice"}}).colormap is None
    )


def test_edits_override_authored_style(store):
    assert (
        resolve_leaf_style(
            store, "layer/first", {"layer/first": {"blending_mode": "normal"}}
        ).blending_mode
        == "normal"
    )
    edits = {"levels": {"colormap": "ice"}}
    assert resolve_leaf_style(store, "levels/fine", edits).colormap is colormaps.get_colormap_table(
        "ice"
    )


def test_reparented_leaf_inherits_from_new_chain(store):
    moved = build_chain(store, "layer") + build_chain(store, "custom")[-1:]
    assert resolve_style(moved).blending_mode == "max"
    np.testing.assert_array_equal(resolve_style(moved).colormap, CUSTOM_COLORMAP)
    assert resolve_style(build_chain(store, "layer/second")[-1:]).window == (0, 100)


def test_piece_caches_style_for_equal_chains(store):
    (piece,) = pieces(store.nodes["levels"], (0, 1, 2))
    assert piece.get_style(build_chain(store, "levels")) is piece.get_style(
        build_chain(store, "levels")
    )
    assert (
        piece.get_style(build_chain(store, "levels", {"levels": {"opacity": 0.5}})).opacity == 0.5
    )


def test_built_in_colormaps_match_luxar():
    assert {*colormaps.COLORMAP_NAMES} == {*luxar.colormaps.BUILTIN_COLORMAP_NAMES}
    for name in colormaps.COLORMAP_NAMES:
        expected = luxar.colormaps.resolve_colormap(name).astype(int)
        assert np.abs(colormaps.get_colormap_table(name) - expected).max() <= (name == "phase"), (
            name
        )


@pytest.mark.parametrize("edit", [{}, {"colormap": "gray"}, {"intensity": 2.0, "offset": 0.1}])
@pytest.mark.parametrize("parent", ["", "group", "layer"])
def test_equal_style_cache_keys_imply_equal_styles(store, parent, edit):
    *ancestors, (node, look) = get_authored_chain(store.nodes[parent])
    ancestors.append((node, look._replace(**edit)))
    leaves = [node for node in store.nodes.values() if node.is_leaf]
    styles = {}
    for leaf_chain in ([*ancestors, (leaf, leaf.look)] for leaf in leaves):
        style_repr = repr(resolve_style(leaf_chain))
        assert styles.setdefault(get_style_cache_key(leaf_chain), style_repr) == style_repr
    assert 1 < len(styles) < len(leaves)
