"""Dispatch on the primitive kind."""

import numpy as np
import pytest

from luxar_blender.blender.common.primitives import get_traits
from luxar_blender.blender.converting.cutting import cut_geometry
from luxar_blender.blender.converting.geometry import create_data_block
from luxar_blender.core.geometry import Geometry
from luxar_blender.core.style import Style
from luxar_blender.errors import LuxarError


class Voxels(Geometry):
    """A primitive that no dispatch table contains."""


@pytest.mark.parametrize(
    "operation",
    [
        get_traits,
        lambda geometry: cut_geometry(geometry, np.eye(4), []),
        lambda geometry: create_data_block("a", [(None, geometry)], Style(), 1),
    ],
    ids=["get_traits", "cut_geometry", "create_data_block"],
)
def test_unknown_primitive_kind_raises(operation):
    with pytest.raises(LuxarError, match="unsupported primitive kind Voxels"):
        operation(Voxels(positions=np.zeros((1, 3), "f4")))
