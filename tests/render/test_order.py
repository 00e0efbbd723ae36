"""The draw order of nodes."""

from dataclasses import replace

import numpy as np
import pytest
from support.drawing import make_float32, make_perspective_view

from luxar_blender.core.geometry import Points
from luxar_blender.core.style import Style
from luxar_blender.render.inputs.frame import DrawItem, PartitionInfo

pytestmark = pytest.mark.gpu


def make_item(z, mode="normal", x=0, radius=0.1, partition=None, **style):
    points = Points(positions=make_float32((x, 0, z)), radii=make_float32(radius))
    return DrawItem(geometry=points, style=Style(blending_mode=mode, **style), partition=partition)


def get_draw_order(*items, eye=(0, 0, 20)):
    from luxar_blender.render.batching.draw_table import DrawTable
    from luxar_blender.render.batching.order import DrawOrder

    return DrawOrder(DrawTable(items)).get_order(make_perspective_view(eye=eye)).tolist()


def test_opaque_then_unranked_then_ranked():
    items = (
        make_item(0, layer_order=2),
        make_item(1, "max", layer_order=-5),
        make_item(2, "additive"),
    )
    assert get_draw_order(*items, make_item(3, "opaque", layer_order=9), make_item(4)) == [
        3,
        2,
        1,
        4,
        0,
    ]


def test_equal_ranks_sort_back_to_front():
    items = make_item(1), make_item(-1), make_item(0, "volumetric")
    assert get_draw_order(*items) == [1, 2, 0]
    assert get_draw_order(*items, eye=(0, 0, -20)) == [0, 2, 1]


def test_max_and_additive_nodes_sort_by_depth():
    assert get_draw_order(make_item(2, "max"), make_item(1, "additive"), make_item(0, "max")) == [
        2,
        1,
        0,
    ]


@pytest.mark.parametrize("mode", ["normal", "opaque"])
def test_load_order_breaks_depth_ties(mode):
    load_orders, depths = (2, 0, 1), (-1e-7, 1e-7, 0)
    items = [
        replace(make_item(depths[i], mode, x=3 + i), load_order=load_orders[i]) for i in range(3)
    ]
    assert get_draw_order(*items) == [1, 2, 0]


def test_enclosing_node_is_drawn_first():
    assert get_draw_order(make_item(-1), make_item(1, radius=3), make_item(9), make_item(-9)) == [
        3,
        1,
        0,
        2,
    ]


def test_partition_sorts_as_one_node_in_bsp_order():
    left = make_item(3, x=-1, partition=PartitionInfo(group_key="a", splits=((0, 0.0, False),)))
    right = make_item(-3, x=1, partition=PartitionInfo(group_key="a", splits=((0, 0.0, True),)))
    assert get_draw_order(left, right, make_item(1, x=9), eye=(0.5, 0, 20)) == [0, 1, 2]
    assert get_draw_order(left, right, make_item(1, x=9), eye=(-0.5, 0, 20)) == [1, 0, 2]


@pytest.mark.parametrize("seed", range(20))
def test_order_is_back_to_front_topological_sort_of_enclosure(seed):
    rng = np.random.default_rng(seed)
    depths, sizes = rng.permutation(30) - 15, rng.choice([0.01, 0.01, 1.4, 4.6], 30)
    radii = sizes * 3**0.5  # bounding sphere of a point's box
    encloses = np.abs(depths - depths[:, None]) + radii < radii[:, None]
    remaining, expected = np.argsort(depths).tolist(), []
    while remaining:
        expected.append(next(i for i in remaining if not encloses[remaining, i].any()))
        remaining.remove(expected[-1])
    assert (
        get_draw_order(*(make_item(z, radius=r) for z, r in zip(depths, sizes, strict=True)))
        == expected
    )
