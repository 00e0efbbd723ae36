"""The table of units, and slices and conditions on steps other than 1."""

import numpy as np
import pytest
from support import stores
from support.stores import KINDS, compile_store, make_dimension

from luxar_blender.core.attributes import Attributes
from luxar_blender.core.units import find_conversion_factor
from luxar_blender.store.model.dimensions import Dimension, Slice
from luxar_blender.store.model.overlays import matches_condition, read_condition
from luxar_blender.store.scene import open_store

STEP_COUNT = 11


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("um", "nm", 1000),
        (" Microns ", "\N{GREEK SMALL LETTER MU}m", 1),
        ("\N{ANGSTROM SIGN}", "nanometres", 0.1),
        ("MM", "cm", 0.1),
        ("Mm", "km", 1000),
        ("foot", "inches", 12),
        ("Hours", "mins", 60),
        ("MS", "us", 1000),
        ("days", "hr", 24),
        ("S", "sec", 1),
        ("uM", "nM", 1000),
        ("voxels", "px", 1),
        ("", " ", 1),
        ("furlong", "furlong", 1),
        ("uM", "um", None),
        ("m", "s", None),
        ("px", "um", None),
        ("", "um", None),
        ("frames", "s", None),
        ("mV", "MV", None),
    ],
)
def test_conversion_factor(source, target, expected):
    assert find_conversion_factor(source, target) == expected


def write_time_series(path, axis, times, transform=None, **options):
    """Write a node of each kind with 30 vertices at each time, whose x is the time's index."""
    with compile_store(path, [*"xyz", axis], **options) as scene:
        for kind in KINDS:
            data = getattr(stores, kind)(30 * len(times), 4)
            positions = next(iter(data.values()))
            positions[:, 0], positions[:, 3] = np.repeat(range(len(times)), 30), times.repeat(30)
            starts = np.arange(0, len(positions), 3, dtype=np.uint32)[:, None]
            if kind == "lines":
                data |= {"indices": (starts + np.uint32([0, 1])).ravel(), "line_type": "indexed"}
            if kind == "mesh":
                data["faces"] = starts + np.uint32([0, 1, 2])
            if transform:
                data["nd_transform"] = {"time": transform}
            getattr(scene, f"add_{kind}")(kind, **data)
    return open_store(path)


def assert_slices(store, times, expected_indices):
    for kind in KINDS:
        for time, expected in zip(times, expected_indices, strict=True):
            geometry = store.read(store.nodes[kind], store.slice({"time": time}))
            assert {*geometry.positions[:, 0].round().tolist()} == {expected}, (kind, time)
            assert geometry.count == (10 if kind in ("lines", "mesh") else 30), (kind, time)


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize(
    ("start", "step"), [(0, 0.5), (-0.3, 0.1), (5, 1e-3), (0, 60_000), (1_700_000_001, 3600)]
)
def test_slice_holds_one_time_point(tmp_path, start, step, has_index):
    times = start + step * np.arange(STEP_COUNT)
    axis = make_dimension("time", STEP_COUNT, range=(times[0], times[-1]), step=step)
    store = write_time_series(
        tmp_path / "a.luxar.zarr", axis, times, enable_spatial_index=has_index
    )
    assert_slices(store, times, range(STEP_COUNT))


@pytest.mark.parametrize(
    ("step", "scale", "offset"),
    [(0.1, 0.1, 0), (1, 10, 0), (60, 60, 0), (1, 1, 0.5), (0.25, -2, 2.5), (0.5, 0.001, 0)],
)
def test_nd_transform_maps_one_stored_time_to_each_step(tmp_path, step, scale, offset):
    times = step * np.arange(STEP_COUNT)
    axis = make_dimension("time", STEP_COUNT, range=(0, times[-1]), step=step)
    transform = {"scale": float(scale), "offset": float(offset)}
    store = write_time_series(tmp_path / "a.luxar.zarr", axis, (times - offset) / scale, transform)
    assert_slices(store, times, range(STEP_COUNT))


@pytest.mark.parametrize(("value", "expected"), [(0.3, [3]), ([0.1, 0.3], [1, 2, 3])])
def test_condition_on_fractional_steps(value, expected):
    axis = Dimension(name="time", step=0.1, discrete=True)
    condition = read_condition(Attributes({"time": value}, "overlay"))
    slices = [Slice((), (axis.snap_position(index / 10),)) for index in range(STEP_COUNT)]
    assert [
        i for i, at in enumerate(slices) if matches_condition(condition, [axis], at)
    ] == expected
