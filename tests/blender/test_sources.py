"""Importing URLs and standalone splat fits, and the import report."""

import json

import bpy
import numpy as np
import pytest
from luxar.gsplats.gsplat_data import GSplatData
from support import corners
from support.blender import get_draw_items, import_store, render_rgb
from support.server import serve_directory
from support.stores import add_random_node, compile_store, gsplats, write_time_lapse

from luxar_blender.blender import importing
from luxar_blender.blender.data.loading import close_all_stores, store_registry
from luxar_blender.errors import StoreError
from luxar_blender.store.storage.network import NetworkConfig


@pytest.fixture
def server(scene, tmp_path, monkeypatch):
    uncached = NetworkConfig(allowed=store_registry.network.allowed, cache=None)
    monkeypatch.setattr(store_registry, "network", uncached)
    system = bpy.context.preferences.system
    previous, system.use_online_access = system.use_online_access, True
    write_time_lapse(tmp_path / "a.luxar.zarr")
    with serve_directory(tmp_path) as http_server:
        yield http_server
    system.use_online_access = previous


def test_url_imports_and_is_saved_unchanged(server, tmp_path):
    url = f"{server.url}/a.luxar.zarr"
    assert bpy.ops.import_scene.luxar(url=f" {url}\n") == {"FINISHED"}
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
    assert bpy.data.objects["points"].luxar.filepath == url
    bpy.context.scene.luxar.dimensions["time"].value = 3
    assert get_draw_items()[0].geometry.count == 50


def test_nothing_is_requested_while_online_access_is_off(server):
    bpy.context.preferences.system.use_online_access = False
    with pytest.raises(RuntimeError, match="online access is off"):
        bpy.ops.import_scene.luxar(url=f"{server.url}/a.luxar.zarr")
    assert not server.requests and not bpy.data.objects


def test_turning_online_access_off_fails_the_next_render(server):
    import_store(f"{server.url}/a.luxar.zarr")
    close_all_stores()
    bpy.context.preferences.system.use_online_access = False
    with pytest.raises(StoreError, match="online access is off"):
        get_draw_items()


def test_invalid_url_is_rejected(scene):
    with pytest.raises(RuntimeError, match="begins with https://"):
        bpy.ops.import_scene.luxar(url="a.luxar.zarr")


@pytest.mark.gpu
@pytest.mark.parametrize("counts", [1e-3, 5000])
def test_a_standalone_fit_opens_well_exposed(scene, tmp_path, counts):
    data = gsplats(2000)
    fit = GSplatData(
        centers=data["centers"] * 50,
        amplitudes=data["amplitudes"] * counts,
        cholesky_factors=data["cholesky_factors"] * 30,
    )
    fit.save(tmp_path / "fit.gsplats.zarr")
    import_store(tmp_path / "fit.gsplats.zarr")
    brightness = render_rgb().max(axis=2)
    assert 40 < np.median(brightness[brightness > 2]) < 220 and np.mean(brightness >= 254) < 0.01


def test_import_warns_about_unsupported_features(scene, tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr") as store:
        add_random_node(store, "points")
        store.add_html("<b>Hi</b>", (0, 0), name="page")
        glass = {"material": "physical", "transmission": 1.0, "dispersion": 0.5}
        store.add_mesh("prism", **corners.make_grid_mesh(), **glass)
    _, warnings = importing.import_store(bpy.context, str(tmp_path / "a.luxar.zarr"))
    assert warnings == ["Not drawn: 'html' overlay 'page'", "Not drawn: dispersion of 'prism'"]


def test_unused_viewer_config_keys_are_preserved(scene, tmp_path):
    config = {"theme": "light", "fly_damping": 0.5}
    with compile_store(tmp_path / "a.luxar.zarr", config=config) as store:
        add_random_node(store, "points")
    import_store(tmp_path / "a.luxar.zarr")
    assert json.loads(scene.luxar.viewer_config).items() >= config.items()
