"""Files saved by commit 2722084, which every later release must open. Never save them again.

In `format-1`, the scene "Picture" has edits, keyframes, a duplicate and a cube, and in "Settings"
each setting of the scene and of a node differs from its default. `format-1-figure` has permuted
axes, a class filter, annotations and a cutter with a target.
"""

import json
import shutil
from dataclasses import fields
from pathlib import Path

import bpy
import pytest
from support.blender import assert_images_similar, read_png, render_with_operator

from luxar_blender.blender.objects.placement import Placement
from luxar_blender.store.model.dimensions import Dimension
from luxar_blender.store.model.nodes import RenderAttributes

FIXTURES = Path(__file__).parents[1] / "fixtures"
NAMES = ("format-1", "format-1-figure")
# Field names that are JSON keys or RNA names in .blend files. A change needs a migration.
# Those of ViewerConfig are the scene's settings in format-1.json.
STORED_FIELDS = {
    Placement: "pivot matrix box size",
    RenderAttributes: (
        "intensity offset gamma opacity absorption blending_mode colormap layer_order"
    ),
    Dimension: "name unit description display range step discrete spatial cyclic categories scale",
}


def open_fixture(name, directory):
    """Open a copy of a fixture and return its expected values."""
    copy = shutil.copytree(FIXTURES, directory / "fixtures")
    bpy.ops.wm.open_mainfile(filepath=str(copy / f"{name}.blend"))
    return json.loads((copy / f"{name}.json").read_text("utf-8"))


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_render_matches_first_release(scene, tmp_path, name):
    open_fixture(name, tmp_path)
    assert_images_similar(
        read_png(FIXTURES / f"{name}.png"), render_with_operator(tmp_path), psnr=38
    )


@pytest.mark.parametrize("name", NAMES)
def test_properties_keep_their_values(scene, tmp_path, name):
    for path, saved in open_fixture(name, tmp_path)["values"].items():
        value = bpy.data.path_resolve(path)
        assert (value[:] if isinstance(saved, list) else value) == pytest.approx(saved), path


def test_enum_items_keep_their_numbers(scene, tmp_path):
    for path, numbers in open_fixture("format-1", tmp_path)["choices"].items():
        owner, _, name = path.rpartition(".")
        choices = bpy.data.path_resolve(owner).bl_rna.properties[name].enum_items
        assert numbers.items() <= {item.identifier: item.value for item in choices}.items(), path


@pytest.mark.parametrize("cls", STORED_FIELDS)
def test_stored_field_names_are_unchanged(cls):
    names = cls._fields if issubclass(cls, tuple) else [field.name for field in fields(cls)]
    assert set(STORED_FIELDS[cls].split()) <= set(names)
