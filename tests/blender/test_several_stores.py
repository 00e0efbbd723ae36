"""Alignment and shared dimensions of several stores, imported, appended or linked."""

import json

import bpy
import numpy as np
import pytest
from support.blender import get_depsgraph, import_store, reset_blend_file
from support.stores import make_dimension
from support.units import make_time_axis, write_series

from luxar_blender.blender import importing, sources
from luxar_blender.blender.dimensions import timeline
from luxar_blender.blender.dimensions.position import set_dimension_position
from luxar_blender.blender.importing import axes
from luxar_blender.blender.sync.scene_sync import SceneSync
from luxar_blender.blender.tools.assign import assign_setting
from luxar_blender.errors import LuxarError

pytestmark = pytest.mark.usefixtures("scene")


def import_with_warnings(path, **options):
    return importing.import_store(bpy.context, str(path), **options)[1]


def get_items_by_node_name():
    scene_sync = SceneSync()
    scene_sync.sync_items(get_depsgraph())
    return {layer.resolved.node.name: item for item, layer in scene_sync.item_owners.items()}


def get_displayed_indices():
    """Return each drawn node's index along the hidden dimension."""
    return {name: item.geometry.count - 3 for name, item in get_items_by_node_name().items()}


def assert_aligned(first, second):
    items = [get_items_by_node_name()[name] for name in (first, second)]
    points = [
        item.geometry.positions @ item.matrix[:3, :3].T + item.matrix[:3, 3] for item in items
    ]
    np.testing.assert_allclose(*(np.sort(positions, axis=0) for positions in points), atol=1e-3)


def make_channel_axis(*names):
    return make_dimension("channel", 3, categories=[*names])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"unit": ""}, {"unit": ""}),
        ({}, {"unit": "nanometres", "factor": 1000}),
        ({"scale": (0.5, 0.5, 2)}, {"unit": "mm", "factor": 1e-3}),
        ({}, {"order": "zyx", "scale": (0.1, 0.1, 1)}),
    ],
)
def test_operator_aligns_second_store_by_default(scene, tmp_path, first, second):
    root = import_store(write_series(tmp_path, "a", **first))
    root.location.x, root.rotation_euler.z, root.scale = 3, 1, (2, 2, 2)
    import_store(write_series(tmp_path, "b", **second))
    set_dimension_position(scene, "time", 2)
    assert_aligned("a", "b")


@pytest.mark.parametrize("unit", ["px", "", "s"])
def test_inconvertible_store_is_fitted_with_warning(scene, tmp_path, unit):
    assert import_with_warnings(write_series(tmp_path, "a")) == []
    path = write_series(tmp_path, "b", unit, factor=100)
    root, (warning,) = importing.import_store(bpy.context, str(path))
    assert "cannot be converted" in warning and "fitted" in warning
    assert_aligned("a", "b")  # both have the same shape and are fitted to the same size
    root.location.x = 7
    assert import_with_warnings(write_series(tmp_path, "c", unit, factor=100)) == []
    assert_aligned("b", "c")


def test_explicit_scale_options(scene, tmp_path):
    import_store(write_series(tmp_path, "a"))
    path = write_series(tmp_path, "b", "px")
    (warning,) = import_with_warnings(path, scale="match")
    assert "without conversion" in warning
    assert import_with_warnings(path, scale="fit") == []
    assert import_store(path, scale="store").scale[:] == pytest.approx((1, 1, 1))
    object_count = len(scene.objects)
    with pytest.raises(LuxarError, match="auto, fit, match, store, not 'bogus'"):
        import_with_warnings(path, scale="bogus")
    assert len(scene.objects) == object_count


def test_stores_stay_aligned_when_axes_change(scene, tmp_path):
    import_store(write_series(tmp_path, "a"))
    import_store(write_series(tmp_path, "b", order="zyx", hidden=make_time_axis("s", 60)))
    axes.set_displayed_axes(scene, ["x", "y", "time"])
    set_dimension_position(scene, "z", 0)
    assert_aligned("a", "b")
    axes.set_displayed_axes(scene, [])
    assert_aligned("a", "b")


@pytest.mark.parametrize(
    "axis",
    [make_time_axis("s", 60), make_time_axis("hours", 1 / 60), make_time_axis("s", scale=60)],
)
def test_time_is_shared_by_physical_value(scene, tmp_path, axis):
    import_store(write_series(tmp_path, "a"))
    assert import_with_warnings(write_series(tmp_path, "b", hidden=axis)) == []
    timeline.bind_dimension(scene, "time")
    sources.reset(scene, scene.objects["b"])
    assert scene.frame_end == 3 and scene.luxar.dimensions["time"].get_dimension().unit == "min"
    for index in range(3):
        scene.frame_set(index + 1)
        assert get_displayed_indices() == {"a": index, "b": index}


def test_slider_has_finest_step(scene, tmp_path):
    import_store(write_series(tmp_path, "b", hidden=make_time_axis("s", 15)))
    import_store(write_series(tmp_path, "a"))
    scene.luxar.dimensions["time"].move_by_steps(1)
    assert get_displayed_indices() == {"a": 0, "b": 1}
    set_dimension_position(scene, "time", 120)
    assert get_displayed_indices()["a"] == 2


def test_inconvertible_time_unit_warns(scene, tmp_path):
    import_store(write_series(tmp_path, "a"))
    (warning,) = import_with_warnings(write_series(tmp_path, "b", hidden=make_time_axis("frame")))
    assert "'frame'" in warning and "'min'" in warning
    set_dimension_position(scene, "time", 1)
    assert get_displayed_indices() == {"a": 1, "b": 1}


def test_categories_are_shared_by_name(scene, tmp_path):
    import_store(write_series(tmp_path, "a", hidden=make_channel_axis("DAPI", "GFP", "RFP")))
    path = write_series(tmp_path, "b", hidden=make_channel_axis("RFP", "Cy5", "DAPI"))
    (warning,) = import_with_warnings(path)
    assert "GFP" in warning
    expected = {"DAPI": {"a": 0, "b": 2}, "GFP": {"a": 1}, "RFP": {"a": 2, "b": 0}, "Cy5": {"b": 1}}
    for name, indices in expected.items():
        assign_setting(scene, "channel", name)
        assert scene.luxar.dimensions["channel"].category == name
        assert get_displayed_indices() == indices


@pytest.mark.parametrize(("names", "expected"), [("xyz", 1), ("BCA", 0)])
def test_reload_follows_changed_categories(scene, tmp_path, names, expected):
    root = import_store(write_series(tmp_path, "a", hidden=make_channel_axis(*"ABC")))
    set_dimension_position(scene, "channel", "B")
    write_series(tmp_path, "a", hidden=make_channel_axis(*names))
    sources.reload(scene, root)
    assert get_displayed_indices() == {"a": expected}


def test_numeric_category_names(scene, tmp_path):
    import_store(write_series(tmp_path, "a", hidden=make_channel_axis("1", "2", "3")))
    for value, expected in ((1, 1), ("1", 0), (np.int64(2), 2), ("#1", 1), (0.0, 0), ("3", 2)):
        set_dimension_position(scene, "channel", value)
        assert get_displayed_indices() == {"a": expected}
    with pytest.raises(LuxarError, match="#0 to #2"):
        assign_setting(scene, "channel", "0")
    with pytest.raises(LuxarError, match="from 0 to 2"):
        set_dimension_position(scene, "channel", 3)


@pytest.mark.parametrize(
    "axes_by_name",
    [
        {"a": make_time_axis("s", scale=30)},
        {"a": make_time_axis("min"), "b": make_time_axis("hours", 1 / 60)},
    ],
)
def test_entry_of_older_file_keeps_its_position(scene, tmp_path, axes_by_name):
    for name, axis in axes_by_name.items():
        import_store(write_series(tmp_path, name, hidden=axis))
    entry = scene.luxar.dimensions["time"]
    # Format 1 had no scale, and took the unit of the last store.
    declared = json.loads(entry.declared) | {"unit": axis.unit}
    del declared["scale"]
    entry.declared, entry.value = json.dumps(declared), 1
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "old.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "old.blend"))
    assert get_displayed_indices() == dict.fromkeys(axes_by_name, 1)


@pytest.mark.parametrize("method", ["append", "link", "instance", "override", "nested", "set"])
def test_library_data_gets_its_slider(tmp_path, method):
    import_store(write_series(tmp_path, "a"))
    library = str(tmp_path / "library.blend")
    bpy.ops.wm.save_as_mainfile(filepath=library)
    scene = reset_blend_file()
    source = {"directory": f"{library}/Collection/", "filename": "a"}
    if method == "append":
        bpy.ops.wm.append(**source)
    elif method in ("link", "instance"):
        bpy.ops.wm.link(**source, instance_collections=method == "instance")
    else:
        with bpy.data.libraries.load(library, link=True) as (_, loaded):
            loaded.collections = ["a"]
        (collection,) = loaded.collections
        if method == "override":
            collection.override_hierarchy_create(scene, bpy.context.view_layer)
        elif method == "set":
            scene.background_set = bpy.data.scenes.new("set")
            scene.background_set.collection.children.link(collection)
        else:
            inner, outer = (bpy.data.objects.new(name, None) for name in ("inner", "outer"))
            scene.collection.objects.link(outer)
            bpy.context.view_layer.update()
            inner.instance_type = outer.instance_type = "COLLECTION"
            inner.instance_collection = collection
            outer.instance_collection = bpy.data.collections.new("wrapper")
            outer.instance_collection.objects.link(inner)
        bpy.context.view_layer.update()
    entry = scene.luxar.dimensions["time"]
    setattr(entry, entry.get_ui_property_name(), 2)
    assert entry.get_ui_property_name() != "value" and get_displayed_indices() == {"a": 2}
    axes.set_displayed_axes(scene, ["x", "y", "time"])
    assert "z" in scene.luxar.dimensions


def test_appended_store_joins_existing_slider(tmp_path):
    import_store(write_series(tmp_path, "b", hidden=make_time_axis("s", 120)))
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "library.blend"))
    scene = reset_blend_file()
    import_store(write_series(tmp_path, "a"))
    set_dimension_position(scene, "time", 2)
    bpy.ops.wm.append(directory=f"{tmp_path}/library.blend/Collection/", filename="b")
    assert scene.luxar.dimensions["time"].get_dimension().range == (0, 4)
    assert get_displayed_indices() == {"a": 2, "b": 1}
