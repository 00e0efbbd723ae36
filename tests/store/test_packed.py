"""Packed, split and deferred slices hold the same elements as decoded ones."""

from dataclasses import replace

import numpy as np
import pytest
from support import stores
from support.packed import COUNT, read_deferred, use_small_blocks, write_encodings
from support.reading import copy_store, rewrite_array

from luxar_blender.errors import StoreError
from luxar_blender.store.analysis.contrast import ValueSample
from luxar_blender.store.model.colors import as_floats
from luxar_blender.store.model.source import QueryPart
from luxar_blender.store.scene import open_store
from luxar_blender.store.streaming.cache import SliceCache


@pytest.fixture(scope="module", params=["auto", "precision"])
def encodings(request, tmp_path_factory):
    return write_encodings(tmp_path_factory.getbasetemp(), request.param)


@pytest.fixture(scope="module")
def over_time(tmp_path_factory):
    path = tmp_path_factory.mktemp("packed") / "a.luxar.zarr"
    dimensions = [*"xyz", stores.make_dimension("time", 3)]
    with stores.compile_store(path, dimensions, ordering_method="morton") as scene:
        for kind, data in ("points", stores.points(7500, 4)), ("gsplats", stores.gsplats(7500, 4)):
            next(iter(data.values()))[:, 3] = np.arange(7500) // 2500
            getattr(scene, f"add_{kind}")(kind, **data)
    return open_store(path)


def list_queries(store, data_slice=None):
    leaves = (node for node in store.nodes.values() if node.kind in ("points", "gsplats"))
    return [store.build_query(leaf, data_slice) for leaf in leaves]


def get_rows(geometry):
    return np.arange(len(geometry.positions)) if geometry.rows is None else geometry.rows


def assert_same_elements(actual, expected, indices=slice(None)):
    assert type(actual) is type(expected)
    np.testing.assert_array_equal(get_rows(actual), get_rows(expected)[indices])
    for name in expected.PACKED_ATTRIBUTES:
        values, expected_values = getattr(actual, name), getattr(expected, name)
        if expected_values is None:
            assert values is None
        else:
            selected = expected_values[indices] if len(expected_values) > 1 else expected_values
            np.testing.assert_array_equal(values, as_floats(selected), name, strict=True)


def test_packed_slice_decodes_to_unpacked_values(encodings):
    for query in list_queries(open_store(encodings)):
        expected = query.read()
        with use_small_blocks():
            actual = query.read()
        assert len(actual.blocks) > 2 and not expected.blocks
        assert_same_elements(actual, expected)
        np.testing.assert_array_equal(actual.bounds, expected.bounds)
        indices = np.random.default_rng(0).integers(COUNT, size=50)
        sample, sample_indices = actual.gather(indices)
        np.testing.assert_array_equal(get_rows(sample)[sample_indices], indices)
        assert_same_elements(sample, expected, np.unique(indices))
        np.testing.assert_array_equal(
            ValueSample.from_geometry(actual, True, 99).values,
            ValueSample.from_geometry(expected, True, 99).values,
        )


def test_small_point_takes_at_most_12_bytes(over_time):
    with use_small_blocks():
        points = over_time.read(over_time.nodes["points"])
    assert points.count == 2500 and points.byte_count <= 12 * points.count


@pytest.mark.parametrize("part_count", [1, 2, 7])
@pytest.mark.parametrize("displayed", ["xyz", ["z", "time", "x"]])
def test_parts_partition_the_slice(over_time, part_count, displayed):
    for query in list_queries(over_time, over_time.slice({"time": 1}, [*displayed])):
        parts = [replace(query, part=QueryPart(i, part_count)).read() for i in range(part_count)]
        blocks = [block for part in parts for block in part.blocks]
        assert_same_elements(parts[0].with_blocks(blocks), query.read())


def test_deferred_slice_reads_its_elements_within_its_bounds(encodings, over_time):
    for query in list_queries(open_store(encodings)) + list_queries(over_time):
        expected = query.read()
        with use_small_blocks():
            actual = read_deferred(query)
            assert actual.is_deferred and actual.has_alpha == expected.has_alpha
            assert_same_elements(actual, expected)
            for block in actual.blocks:
                if loaded := block.load():
                    (low, high), positions = block.extremes["positions"], loaded.decode("positions")
                    assert loaded.count <= block.count
                    assert (positions >= low - 1e-4).all() and (positions <= high + 1e-4).all()


def test_job_is_deferred_only_if_its_total_exceeds_the_limit(over_time):
    queries = list_queries(over_time)
    with use_small_blocks():
        sizes = [read_deferred(query).byte_count for query in queries]
        for limit, is_deferred in (sum(sizes), False), (max(sizes), True):
            cache = SliceCache()
            cache.max_resident_bytes = limit
            geometries = cache.fetch(queries).result().values()
            assert {geometry.is_deferred for geometry in geometries} == {is_deferred}


def test_subsampled_query_keeps_one_element_of_each_run(encodings):
    query = list_queries(open_store(encodings))[0]
    with use_small_blocks():
        sample = SliceCache().get(replace(query, subsample_step=4))
    assert sample.subsample_step == 4 and not sample.is_deferred
    np.testing.assert_allclose(get_rows(sample), np.arange(0, COUNT, 4), atol=12)
    assert_same_elements(sample, query.read(), get_rows(sample))


def test_invalid_elements_are_dropped_and_counted(encodings, tmp_path):
    radii = np.full(COUNT, 0.1, "f4")
    radii[[3, 700]] = np.nan, -1
    rewrite_array(path := copy_store(encodings, tmp_path), "points/radii", radii)
    expected = (query := list_queries(open_store(path))[0]).read()
    with use_small_blocks():
        for actual in query.read(), read_deferred(query):
            assert_same_elements(actual, expected)
            assert actual.dropped_count == 2


def test_code_outside_lookup_table_raises(tmp_path):
    with stores.compile_store(path := tmp_path / "a.luxar.zarr") as scene:
        scene.add_points("a", stores.points(COUNT)["positions"], radii=np.arange(COUNT) % 3 + 0.5)
    with stores.edit_metadata(path, "a/radii") as document:
        del document["attributes"]["encoding"]["lut"][-1]
    with use_small_blocks(), pytest.raises(StoreError, match="outside the lookup table"):
        list_queries(open_store(path))[0].read()
