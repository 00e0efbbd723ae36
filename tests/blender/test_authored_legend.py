"""A store's own `legend`."""

import numpy as np
import pytest
from support.stores import add_random_node, compile_store, edit_metadata

import luxar_blender
from luxar_blender.blender.annotations.marks import Caption, LegendEntry
from luxar_blender.blender.common.evaluation import evaluate_depsgraph
from luxar_blender.blender.rendering.final import FinalRenderer
from luxar_blender.errors import LuxarError

pytestmark = [pytest.mark.usefixtures("scene"), pytest.mark.gpu]

ENTRIES = [
    {"label": "Nuclei", "color": "#20C060", "color_name": "green", "description": "H2B"},
    {"label": "{time}", "color": "#f80", "color_name": "orange"},
]


def open_with_legend(path, legend):
    with compile_store(path) as store:
        add_random_node(store, "points", count=3)
    with edit_metadata(path) as root:
        root["attributes"]["legend"] = legend
    scene = luxar_blender.open(path, (160, 120))
    scene.set(legend_enabled=True, annotation_size=8)
    return scene


def get_legend_texts(scene):
    request = FinalRenderer().sync_frame(evaluate_depsgraph(scene.blender)).request
    marks = request.finish.annotations.annotations.marks
    return [mark[0] for _, mark in marks if isinstance(mark, Caption | LegendEntry)]


def test_an_authored_legend_replaces_the_list_of_nodes(tmp_path):
    legend = {"title": "Cell types", "entries": ENTRIES, "note": "n = 3"}
    scene = open_with_legend(tmp_path / "a.luxar.zarr", legend)
    assert get_legend_texts(scene) == ["Cell types", "Nuclei", "{time}", "n = 3"]
    scene.set(exposure=-10)
    pixels = scene.render().astype(int)
    for color in ((0x20, 0xC0, 0x60), (0xFF, 0x88, 0x00)):
        assert (np.abs(pixels - color).max(axis=2) <= 1).sum() > 30
    scene.set(legend_from_store=False)
    assert get_legend_texts(scene) == ["points"]
    scene.set(legend_from_store=True)
    scene["points"].visible = False
    assert not get_legend_texts(scene)


def test_an_invalid_legend_is_an_error_only_when_shown(tmp_path):
    scene = open_with_legend(tmp_path / "a.luxar.zarr", {"entries": [{"color": "green"}]})
    with pytest.raises(LuxarError, match=r"'legend'.*'color'"):
        get_legend_texts(scene)
    scene.set(legend_from_store=False)
    assert get_legend_texts(scene) == ["points"]
