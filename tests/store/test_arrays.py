"""Chunks and encodings, with Luxar's decoder as the reference."""

import luxar
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from luxar.encoding._encoders.delta_codec import LuxarDelta, LuxarDeltaV3
from luxar.encoding.decoder import ArrayDecoder
from support import shared, stores
from support.reading import (
    assert_same_leaves,
    assert_valid_geometry,
    read_all_leaves,
    rewrite_array,
)
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, ZstdCodec

from luxar_blender.store.arrays.array import StoredArray
from luxar_blender.store.arrays.metadata_index import MetadataIndex
from luxar_blender.store.arrays.reading import compact_rows, read_array, read_buffer
from luxar_blender.store.scene import open_store
from luxar_blender.store.storage.local import open_local

UNQUANTISED_NAMES = ["none", "float16", "float32", "uint8", "uint16", "uint32", "uint64"]
SCALAR_FAMILIES = ["lut", "rgb", "bounded_scalar", "log_scalar", "geolog_scalar"]
QUANTISED_NAMES = [f"{name}_uint{bits}" for name in SCALAR_FAMILIES for bits in (8, 16)] + [
    f"{curve}_perchannel_u{bits}"
    for curve in ("linear", "log", "signed_log", "geolog")
    for bits in (8, 16)
]
deterministic_settings = settings(derandomize=True, database=None, deadline=None, max_examples=30)


def open_array(path, key):
    metadata_index = MetadataIndex(open_local(path))
    assert metadata_index.find_document(key)
    return StoredArray(metadata_index, key, key)


def write_array(path, values, encoding=None, zarr_format=3, **options):
    """Write `values` to a new store; return the `StoredArray` and the zarr array."""
    group = zarr.open_group(path, mode="w", zarr_format=zarr_format)
    attributes = {"encoding": encoding} if encoding else {}
    array = group.create_array("a", data=values, attributes=attributes, **options)
    return open_array(path, "a"), array


def generate_encoded_data(name, rng, rows, original="float32"):
    """Return random codes and attributes for an encoding."""
    if name in UNQUANTISED_NAMES:
        return (200 * rng.random((rows, 3))).astype("f8" if name == "none" else name), {
            "name": name
        }
    bits = 8 if name.endswith("8") else 16
    codes = rng.integers(2**bits, size=(rows, 3)).astype(f"uint{bits}")
    codes[:2] = np.array([[0], [2**bits - 1]])[:rows]
    low = rng.uniform(-3, 1, 3)
    high = low + rng.uniform(0, 5, 3)
    spec = {"name": name, "original_dtype": original}
    if name.startswith("lut"):
        by_row = rng.random() < 0.5
        table = rng.uniform(0, 200, (37, 4) if by_row else 37).round(0 if "int" in original else 5)
        codes = codes[:, 0] % 37 if by_row else codes % 37
        shape = [rows, 4] if by_row else [rows, 3]
        spec |= {
            "lut": table.tolist(),
            "lut_mode": "row" if by_row else "scalar",
            "original_shape": shape,
        }
    elif "perchannel" in name:
        spec |= {"bits": bits, "col_lo": low.tolist(), "col_hi": high.tolist()}
        if not name.startswith("linear"):
            spec["zero_level"] = name.startswith("geolog") or bool(rng.random() < 0.5)
    elif not name.startswith("rgb"):
        spec |= {
            "bits": bits,
            "min": low[0],
            "max": high[0],
            "min_log": low[1],
            "max_log": high[1] + 3,
        }
    return codes, spec


@pytest.mark.parametrize("name", UNQUANTISED_NAMES + QUANTISED_NAMES)
@pytest.mark.parametrize("rows", [1, 300, 140_000])
def test_encodings_decode_as_in_luxar(tmp_path, name, rows):
    """The row counts cover decoding in one call, by column and through lookup tables."""
    codes, spec = generate_encoded_data(name, np.random.default_rng(rows + len(name)), rows)
    array, zarr_array = write_array(
        tmp_path, codes, spec, chunks=(30_000, *codes.shape[1:]), compressors=None
    )
    expected = ArrayDecoder().decode(zarr_array)
    assert read_array(array).dtype == expected.dtype
    np.testing.assert_allclose(read_array(array), expected, rtol=1e-6, atol=1e-9)


@deterministic_settings
@given(
    st.sampled_from(QUANTISED_NAMES),
    st.sampled_from(["float32", "float64", "uint8", "int32"]),
    st.integers(0, 999),
)
def test_quantised_encodings_match_luxar_for_any_dtype(tmp_path_factory, name, original, seed):
    original = "float32" if name.startswith("rgb") else original
    codes, spec = generate_encoded_data(name, np.random.default_rng(seed), 40, original)
    array, zarr_array = write_array(tmp_path_factory.mktemp("a"), codes, spec)
    np.testing.assert_allclose(
        read_array(array), ArrayDecoder().decode(zarr_array), rtol=1e-6, atol=1e-9
    )


@deterministic_settings
@given(
    st.sampled_from([2, 3]),
    st.sampled_from([8, 16]),
    st.integers(1, 6),
    st.integers(1, 40),
    st.integers(0, 999),
)
def test_delta_filter_with_any_rows_and_columns(
    tmp_path_factory, version, bits, width, chunk, seed
):
    rng = np.random.default_rng(seed)
    values = rng.integers(2**bits, size=(rng.integers(1, 5 * chunk), width)).astype(f"uint{bits}")
    values[chunk : 2 * chunk] = 0  # zarr omits this chunk
    delta = (LuxarDelta if version == 2 else LuxarDeltaV3)(cols=width, bits=bits)
    array, _ = write_array(
        tmp_path_factory.mktemp("a"), values, None, version, chunks=(chunk, width), filters=[delta]
    )
    rows = np.flatnonzero(rng.random(len(values)) < rng.random())
    columns = rng.permutation(width)[: rng.integers(1, width + 1)].tolist()
    np.testing.assert_array_equal(read_array(array), values)
    actual = read_buffer(array, compact_rows(rows), columns, values.dtype).values
    np.testing.assert_array_equal(actual, values[rows][:, columns])


def test_sparse_row_selection_from_long_array(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.integers(2**16, size=(200_000, 4)).astype(np.uint16)
    array, _ = write_array(
        tmp_path, values, chunks=(7000, 4), filters=[LuxarDeltaV3(cols=4, bits=16)]
    )
    rows = np.flatnonzero(
        (rng.random(len(values)) < 0.5) & (np.arange(len(values)) // 20_000 % 3 > 0)
    )
    buffer = read_buffer(array, compact_rows(rows), [3, 1])
    np.testing.assert_array_equal(buffer.values, values[rows][:, [3, 1]])
    np.testing.assert_array_equal(
        buffer.get_column_ranges(), [buffer.values.min(0), buffer.values.max(0)]
    )


@pytest.mark.parametrize(
    "options",
    [
        {"compressors": None},
        {"compressors": [GzipCodec()]},
        {"compressors": [ZstdCodec(), Crc32cCodec()]},
        {"serializer": BytesCodec(endian="big")},
        {"chunks": (64, 2)},
        {"chunks": (64, 8)},
        {"chunk_key_encoding": {"name": "v2", "separator": "."}, "chunks": (64, 3)},
        {"chunks": (32, 3), "shards": (128, 3), "filters": [LuxarDeltaV3(cols=3, bits=16)]},
        {"chunks": (32, 1), "shards": {"shape": (128, 3), "index_location": "start"}},
    ],
    ids=lambda options: "-".join(options),
)
def test_codec_and_chunk_options_decode_identically(copy, expected, options):
    rewrite_array(copy, "points/positions", **options)
    assert_same_leaves(read_all_leaves(copy), expected)


@pytest.mark.parametrize("name", ["zstd", "lz4"])
@pytest.mark.parametrize("shuffle", ["noshuffle", "shuffle", "bitshuffle"])
@pytest.mark.parametrize("block", [0, 1024])
def test_batch_of_compressed_raw_and_absent_blosc_chunks(tmp_path, name, shuffle, block):
    rng = np.random.default_rng(0)
    values = rng.integers(9, size=(9500, 3)).astype(np.uint16)
    values[3000:5000] = rng.integers(2**16, size=(2000, 3))  # stored without compression
    values[7000:8000] = 0  # absent
    codec = BloscCodec(cname=name, shuffle=shuffle, blocksize=block)
    np.testing.assert_array_equal(
        read_array(write_array(tmp_path, values, chunks=(1000, 3), compressors=[codec])[0]), values
    )


def test_absent_chunks_and_shards_hold_the_fill_value(tmp_path):
    values = np.full((100, 3), 7, np.uint16)
    values[45] = 1
    array, _ = write_array(tmp_path, values, chunks=(10, 3), shards=(20, 3), fill_value=7)
    assert len([*(tmp_path / "a/c").iterdir()]) == 1
    np.testing.assert_array_equal(read_array(array), values)


@pytest.mark.parametrize(
    ("zarr_format", "encoding"), [(3, "auto"), (2, "memory"), (3, "precision")]
)
def test_geometry_matches_luxar(tmp_path, zarr_format, encoding):
    path = tmp_path / "a.luxar.zarr"
    stores.write_all_kinds(path, 3000, zarr_format=zarr_format, encoding=encoding)
    scene, geometries = luxar.LuxarScene.load(path), read_all_leaves(path)
    field_names = {"vertices": "positions", "centers": "positions", "cholesky_factors": "cholesky"}
    for kind, geometry in geometries.items():
        assert_valid_geometry(geometry)
        for name, expected in getattr(scene, f"get_{kind}")(kind).items():
            actual = getattr(geometry, field_names.get(name, name), None)
            if actual is not None and expected is not None:
                actual = actual / 255 if actual.dtype == np.uint8 else actual
                np.testing.assert_allclose(actual, expected, rtol=1e-6, err_msg=name)


def test_colours_and_broadcast_values_are_not_expanded(tmp_path, expected):
    with stores.compile_store(tmp_path / "a.luxar.zarr") as scene:
        stores.add_random_node(scene, "points", "plain", colors=(1.0, 0.5, 2.0), radii=0.25)
        stores.add_random_node(scene, "points", "deep", colors=np.full((50, 3), 13107, np.uint16))
        for name in ("first", "second"):
            stores.add_random_node(scene, "points", name, count=2000)
    geometries = read_all_leaves(tmp_path / "a.luxar.zarr")
    assert expected["points"].colors.dtype == np.uint8
    assert geometries["plain"].colors.tolist() == [[1, 0.5, 2]] and geometries[
        "plain"
    ].radii.tolist() == [0.25]
    np.testing.assert_allclose(geometries["deep"].colors, 0.2)
    assert '"array_ref"' in (tmp_path / "a.luxar.zarr/zarr.json").read_text()
    assert_same_leaves({"": geometries["second"]}, {"": geometries["first"]})


def test_legacy_array_layouts_are_read(copy, expected):
    """One packed array of factors, and a flat list of line indices."""
    rewrite_array(copy, "gsplats/cholesky_factors", expected["gsplats"].cholesky)
    rewrite_array(copy, "lines/indices", expected["lines"].segments.ravel())
    with stores.edit_metadata(copy) as root:
        for key in ("gsplats/cholesky_factors_diag", "lines/segments"):
            del root["consolidated_metadata"]["metadata"][key]
    assert_same_leaves(read_all_leaves(copy), expected)


@pytest.mark.parametrize(
    "name", [n for n in shared.list_reference_names() if n.startswith(("real", "core-enc", "none"))]
)
def test_reference_scene_arrays_match_luxar(name):
    path = shared.get_reference_scene(name)
    metadata_index, group = (
        open_store(path).metadata_index,
        zarr.open_group(zarr.storage.ZipStore(path), mode="r"),
    )
    keys = [
        key
        for key, document in metadata_index.documents.items()
        if document["node_type"] == "array"
    ]
    for key in keys:
        expected = ArrayDecoder().decode(group[key], group)
        np.testing.assert_allclose(
            read_array(StoredArray(metadata_index, key, key)), expected, rtol=1e-6, err_msg=key
        )
    assert keys
