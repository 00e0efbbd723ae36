"""Registration, memory and unusual stores. Tests that need a window are in tests/app."""

import gc
import subprocess
import sys
from pathlib import Path

import bpy
import luxar
import numpy as np
import pytest
from support.blender import (
    InteractiveSceneSync,
    assert_images_similar,
    get_draw_items,
    import_store,
    render_rgb,
    reset_blend_file,
)
from support.stores import add_random_node, compile_store, gsplats, lines, mesh, points

import luxar_blender
from luxar_blender.blender.data.loading import store_registry
from luxar_blender.blender.tools.assign import assign_setting


def snapshot_registrations():
    """Return the handlers, types, properties and menu entry count that an add-on can change."""
    handlers = {
        name: len(callbacks)
        for name in dir(bpy.app.handlers)
        if isinstance(callbacks := getattr(bpy.app.handlers, name), list)
    }
    names = [name for name in dir(bpy.types) if "luxar" in name.lower()]
    for owner in (bpy.types.Object, bpy.types.Scene, bpy.types.WindowManager):
        names += [name for name in owner.bl_rna.properties.keys() if "luxar" in name]  # noqa: SIM118
    panels = bpy.types.Panel.__subclasses__()
    names += [panel for panel in panels if "LUXAR" in getattr(panel, "COMPAT_ENGINES", ())]
    return handlers, names, len(bpy.types.TOPBAR_MT_file_import._dyn_ui_initialize())


def test_unregister_removes_everything_and_register_restores_edits(scene, four_kinds):
    luxar_blender.unregister()
    baseline = snapshot_registrations()
    assert baseline[1] == []
    luxar_blender.register()
    luxar_blender.register()
    import_store(four_kinds)
    scene.objects["points"].luxar.gamma = 2
    luxar_blender.unregister()
    assert snapshot_registrations() == baseline and store_registry.slice_cache.used_bytes == 0
    luxar_blender.register()
    assert get_draw_items()[0].style.gamma == 2


def test_register_imports_neither_zarr_nor_renderer():
    script = (
        "import sys, bpy, luxar_blender; luxar_blender.register();"
        "modules = ('zarr', 'PIL', 'luxar_blender.render.pipeline.renderer');"
        "print([name for name in modules if name in sys.modules])"
    )
    root = Path(__file__).parents[2]
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=root, capture_output=True, text=True
    )
    assert "[]" in process.stdout.splitlines() and process.returncode == 0, (
        process.stdout + process.stderr
    )
    assert "Traceback" not in process.stderr


UNUSUAL_NAMES = (
    "é ü",
    "細胞 🧫",
    "a.001",
    "quo[t]e's" if sys.platform == "win32" else "q\"uo[t]e's",  # each name is a directory
    "{0} %s $HOME",
    "__import__('os')",
    "x" * 200,
    "长" * 80,
)


def test_unusual_names_survive_saving_and_are_not_evaluated(scene, tmp_path):
    path = tmp_path / "données 数据" / "a b.luxar.zarr"
    path.parent.mkdir()
    with compile_store(path) as store:
        for index, name in enumerate(UNUSUAL_NAMES):
            add_random_node(store.add_group(name), "points", name, count=index + 1)
    import_store(path)
    assert set(UNUSUAL_NAMES[:6]) <= set(scene.objects.keys())
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "é.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "é.blend"))
    for index, name in enumerate(UNUSUAL_NAMES):
        assign_setting(bpy.context.scene, f"{name}/{name}.gamma", str(index + 1))
    actual = [(item.geometry.count, item.style.gamma) for item in get_draw_items()]
    assert actual == [(index + 1, index + 1) for index in range(len(UNUSUAL_NAMES))]


def render_transformed_store(path, scale=1.0, shift=0.0, translation=0.0):
    """Render the same data with scaled and shifted coordinates, or with a translated group."""
    with compile_store(path, encoding="precision") as store:
        group = store.add_group(
            "all", transform=luxar.translate(translation, -translation, 2 * translation)
        )
        for kind, make_data in (
            ("points", points),
            ("lines", lines),
            ("gsplats", gsplats),
            ("mesh", mesh),
        ):
            data = make_data(4 if kind == "mesh" else 30, seed=len(kind))
            for key in data.keys() & {"positions", "vertices", "centers"}:
                # Quantize so that the shifted coordinates are exact in float32.
                data[key] = ((np.round(data[key] * 16) / 16 + shift) * scale).astype("f4")
            for key in data.keys() & {"radii", "widths", "cholesky_factors"}:
                data[key] = (data[key] * scale).astype("f4")
            # Additive splat brightness scales with depth extent, so use max blending.
            mode = {"blending_mode": "max"} if kind == "gsplats" else {}
            getattr(group, f"add_{kind}")(kind, **data, **mode)
    reset_blend_file((160, 120))
    import_store(path)
    return render_rgb()


@pytest.mark.gpu
def test_render_is_invariant_to_scale_and_translation(scene, tmp_path):
    reference = render_transformed_store(tmp_path / "plain.luxar.zarr")
    assert_images_similar(
        reference, render_transformed_store(tmp_path / "tiny.luxar.zarr", scale=2.0**-30, shift=1e5)
    )
    assert_images_similar(
        reference, render_transformed_store(tmp_path / "huge.luxar.zarr", scale=1e12)
    )
    assert_images_similar(
        reference, render_transformed_store(tmp_path / "moved.luxar.zarr", translation=2.0**18)
    )


@pytest.mark.gpu
def test_a_single_point_is_framed(scene, tmp_path):
    with compile_store(tmp_path / "a.luxar.zarr") as store:
        store.add_points("one", np.array([[300, 4, 5]], "f4"), radii=0.2)
    import_store(tmp_path / "a.luxar.zarr")
    image = render_rgb()
    assert image[36, 48].min() > 150 and not image[0].any()


def delete_all_objects():
    bpy.data.batch_remove([*bpy.data.objects, *bpy.data.collections])
    bpy.data.orphans_purge()


@pytest.mark.parametrize(
    "interrupt", [delete_all_objects, reset_blend_file, luxar_blender.unregister]
)
def test_interrupted_load_releases_memory(scene, four_kinds, interrupt):
    import_store(four_kinds)
    store_registry.slice_cache.evict()
    with InteractiveSceneSync() as scene_sync:
        scene_sync.sync_items(bpy.context.evaluated_depsgraph_get())
        assert scene_sync.is_loading
        interrupt()
        bpy.context.view_layer.update()
        scene_sync.wait_for_reads()
    luxar_blender.register()
    assert store_registry.slice_cache.used_bytes == 0


def get_resident_megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.usefixtures("gpu_context")
def test_memory_does_not_grow_over_200_import_render_delete_cycles(scene, tmp_path):
    # Each cycle allocates 0.6 MB of host memory and 0.6 MB of GPU memory.
    data = points(30_000)
    with compile_store(path := tmp_path / "a.luxar.zarr", ordering_method="morton") as store:
        store.add_points("dots", **{**data, "radii": data["radii"] / 20})
    reset_blend_file((32, 24))

    def run_cycles(count):
        for _ in range(count):
            import_store(path)
            bpy.ops.render.render()
            delete_all_objects()
        return get_resident_megabytes(), len(gc.get_objects())

    megabytes, objects = np.subtract(*reversed([run_cycles(30), run_cycles(170)]))
    assert megabytes < 20 and objects < 170, (megabytes, objects)
