"""Write stores that would take Luxar's compiler hours, chunk by chunk on all cores.

python -m scripts.benchmarks.make_large points OUT [--count N]
python -m scripts.benchmarks.make_large nodes|partition OUT --source NODE [--steps N]

`nodes` and `partition` repeat NODE, a time point of `make_timelapse.py`, with its encodings and
chunk shapes: as a node for each time point, or as one node whose parts each span all of them.
"""

import argparse
import json
import secrets
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numcodecs import Blosc, blosc

type Document = dict[str, Any]

CAMERA = {"position": [7, 12, 22], "target": [0, 0, 0], "fov": 40}
POINT_BLOCK_ROWS = 2048
POINT_CHUNK_ROWS = {"positions": 8192, "colors": 16384, "radii": 32768}
POINT_TASK_ROWS = 1 << 20
POINT_EXTENT = 16.0
POINT_RADII = 0.006, 0.012
"""Diameters of 1.5 to 3 pixels at the camera's target."""
PART_COUNT = 16


def describe_array(
    shape: tuple[int, ...], dtype: str, chunk_rows: int, encoding: Document | None = None
) -> Document:
    """Return zarr metadata as the compiler writes it; with its delta filter for uint16."""
    itemsize = np.dtype(dtype).itemsize
    compression = {"typesize": itemsize, "cname": "zstd", "clevel": 3, "blocksize": 0}
    codecs = [
        {"name": "bytes", "configuration": {"endian": "little"}},
        {"name": "blosc", "configuration": compression | {"shuffle": "shuffle"}},
    ]
    if dtype == "uint16":
        codecs.insert(
            0, {"name": "luxar_delta_v1", "configuration": {"cols": shape[1], "bits": 16}}
        )
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype,
        "fill_value": 0,
        "chunk_grid": {
            "name": "regular",
            "configuration": {"chunk_shape": [chunk_rows, *shape[1:]]},
        },
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "codecs": codecs,
        "attributes": {"encoding": encoding} if encoding else {},
    }


def describe_group(**attributes: Any) -> Document:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def write_rows(directory: Path, document: Document, codes: np.ndarray, first_row: int = 0) -> None:
    """Write the chunks of `codes`, which start at a chunk boundary."""
    blosc.use_threads = False
    chunk_rows = document["chunk_grid"]["configuration"]["chunk_shape"][0]
    padding = [(0, -len(codes) % chunk_rows)] + [(0, 0)] * (codes.ndim - 1)
    chunks = np.pad(codes, padding).reshape(-1, chunk_rows, *codes.shape[1:])
    if document["codecs"][0]["name"] == "luxar_delta_v1":
        planes = np.ascontiguousarray(chunks.reshape(len(chunks), chunk_rows, -1).mT)
        deltas = np.diff(planes, prepend=codes.dtype.type(0)).view(f"i{codes.itemsize}")
        chunks = (deltas << 1) ^ (deltas >> 8 * codes.itemsize - 1)
    compressor = Blosc("zstd", 3, Blosc.SHUFFLE)
    for index, chunk in enumerate(chunks, first_row // chunk_rows):
        file = directory.joinpath("c", str(index), *"0" * (codes.ndim - 1))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(compressor.encode(np.ascontiguousarray(chunk)))


def write_index(node: Path, bounds: np.ndarray) -> Document:
    document = describe_array(bounds.shape, "float32", len(bounds))
    write_rows(node / "chunk_bounds", document, bounds.astype("f4"))
    return document


def write_metadata(
    store: Path, documents: dict[str, Document], bounds: Document, step_count: int = 0
) -> None:
    dimensions: list[Document] = [{"name": name} for name in "xyz"]
    if step_count:
        time = {"range": [0, step_count - 1], "step": 1, "display": False, "discrete": True}
        dimensions.append({"name": "t", **time})
    root = describe_group(
        type="scene",
        format_type="luxar_zarr",
        format_version="0.2",
        scene_dimensions={"dimensions": dimensions},
        position_bounds=bounds,
        # Without one, a movie would identify the store by reading all its files.
        content_hash=secrets.token_hex(8),
        viewer_config={"camera": CAMERA},
    )
    root["consolidated_metadata"] = {"kind": "inline", "metadata": documents}
    for key, document in (documents | {"": root}).items():
        (store / key).mkdir(parents=True, exist_ok=True)
        (store / key / "zarr.json").write_text(json.dumps(document))


def describe_points(count: int) -> dict[str, Document]:
    box = {"col_lo": [-POINT_EXTENT] * 3, "col_hi": [POINT_EXTENT] * 3}
    sizes = {"min": POINT_RADII[0], "max": POINT_RADII[1]}
    arrays = {
        "positions": ((count, 3), "uint16", {"name": "linear_perchannel_u16", **box}),
        "colors": ((count, 3), "uint8", {"name": "rgb_uint8"}),
        "radii": ((count,), "uint8", {"name": "bounded_scalar_uint8", **sizes}),
    }
    return {
        name: describe_array(shape, dtype, POINT_CHUNK_ROWS[name], encoding)
        for name, (shape, dtype, encoding) in arrays.items()
    }


def write_point_run(node: Path, count: int, first_row: int) -> np.ndarray:
    """Write a run of rows, as clumps along a knot, and return its entries of the index."""
    rng = np.random.default_rng(first_row)
    row_count = min(POINT_TASK_ROWS, count - first_row)
    starts = np.arange(0, row_count, POINT_BLOCK_ROWS)
    angles = 2 * np.pi * (first_row + starts) / count
    ring = 8 + 3 * np.cos(7 * angles)
    centres = np.array(
        [ring * np.cos(3 * angles), 3 * np.sin(7 * angles), ring * np.sin(3 * angles)]
    )
    centres += rng.normal(0, 0.5, centres.shape).clip(-2, 2)
    offsets = rng.integers(300, size=(2, 3, len(starts), POINT_BLOCK_ROWS), dtype="u2")
    origins = (65535 * (centres + POINT_EXTENT) / (2 * POINT_EXTENT)).astype("u2")
    codes = origins[..., None] + offsets[0] + offsets[1]
    hues = 135 + 100 * np.cos(angles[:, None] + [0, 2.1, 4.2])
    noise = rng.integers(16, size=(len(starts), POINT_BLOCK_ROWS, 3), dtype="u1")
    arrays = {
        "positions": codes.reshape(3, -1).T,
        "colors": (hues.astype("u1")[:, None] + noise).reshape(-1, 3),
        "radii": rng.integers(256, size=row_count, dtype="u1"),
    }
    for name, document in describe_points(count).items():
        write_rows(node / name, document, arrays[name][:row_count], first_row)
    extremes = np.stack([codes.min(axis=2).T, codes.max(axis=2).T], axis=2)
    return extremes / 65535 * 2 * POINT_EXTENT - POINT_EXTENT + np.multiply((-1, 1), POINT_RADII[1])


def write_points(store: Path, count: int) -> None:
    node = store / "points"
    with ProcessPoolExecutor() as pool:
        runs = pool.map(partial(write_point_run, node, count), range(0, count, POINT_TASK_ROWS))
        index = np.concatenate([*runs])
    bounds = {"min": index[..., 0].min(axis=0).tolist(), "max": index[..., 1].max(axis=0).tolist()}
    documents = describe_points(count) | {"chunk_bounds": write_index(node, index)}
    group = describe_group(
        type="points",
        n_points=count,
        ndim=3,
        has_colors=True,
        has_radii=True,
        max_radius=POINT_RADII[1],
        ordering="morton",
        chunk_size=POINT_BLOCK_ROWS,
        position_bounds=bounds,
        blending_mode="additive",
        opacity=min(3e5 / count, 1),
    )
    write_metadata(
        store, {"points": group} | {f"points/{k}": v for k, v in documents.items()}, bounds
    )


@cache
def read_source(node: Path) -> tuple[Document, dict[str, tuple[Document, np.ndarray]]]:
    """Return a node's attributes, and the metadata and codes of each of its arrays."""
    import luxar  # noqa: F401  (registers the delta codec)
    import zarr

    arrays = {
        file.parent.name: (json.loads(file.read_text()), zarr.open_array(file.parent)[:])
        for file in node.glob("*/zarr.json")
    }
    return json.loads((node / "zarr.json").read_text())["attributes"], arrays


def write_splat_node(
    store: Path, source: Path, key: str, rows: slice, times: range
) -> dict[str, Document]:
    """Write `rows` of the source at each of `times`, shifted a little more at each."""
    attributes, arrays = deepcopy(read_source(source)[0]), read_source(source)[1]
    del attributes["content_hash"]
    documents = {}
    for name, (stored, codes) in arrays.items():
        if name == "chunk_bounds":
            continue
        repeated, document = np.concatenate([codes[rows]] * len(times)), deepcopy(stored)
        document["shape"] = repeated.shape
        if name == "centers":
            encoding = document["attributes"]["encoding"]
            encoding["col_lo"][3], encoding["col_hi"][3] = 0, 65535
            repeated[:, 3] = np.repeat(times, len(codes[rows]))
            repeated[:, 0] = repeated[:, 0] // 16 * 15 + repeated[:, 3] * 8
            starts = np.arange(0, len(repeated), attributes["chunk_size"])
            extremes = [reducer.reduceat(repeated, starts) for reducer in (np.minimum, np.maximum)]
            low, high = np.array([encoding["col_lo"], encoding["col_hi"]])
            index = np.stack([low + end / 65535 * (high - low) for end in extremes], axis=2)
        write_rows(store / key / name, document, repeated)
        documents[f"{key}/{name}"] = document
    bounds = {"min": index[..., 0].min(axis=0).tolist(), "max": index[..., 1].max(axis=0).tolist()}
    padding = np.outer([0.7, 0.7, 0.7, 0.001], (-1, 1))
    documents[f"{key}/chunk_bounds"] = write_index(store / key, index + padding)
    changes = {"n_splats": len(repeated), "position_bounds": bounds, "center_bounds": bounds}
    return {key: describe_group(**attributes | changes)} | documents


def write_time_lapse(store: Path, source: Path, step_count: int, is_partitioned: bool) -> None:
    attributes = read_source(source)[0]
    documents: dict[str, Document] = {}
    if is_partitioned:
        documents["splats"] = describe_group(type="group", kind="partition", display_type="gsplats")
        size = -(-attributes["n_splats"] // PART_COUNT)
        nodes = [
            (f"splats/part_{part}", slice(part * size, (part + 1) * size), range(step_count))
            for part in range(PART_COUNT)
        ]
    else:
        nodes = [(f"t{time}", slice(None), range(time, time + 1)) for time in range(step_count)]
    with ProcessPoolExecutor() as pool:
        for written in pool.map(
            partial(write_splat_node, store, source), *zip(*nodes, strict=True)
        ):
            documents |= written
    low, high = (attributes["position_bounds"][end][:3] for end in ("min", "max"))
    write_metadata(store, documents, {"min": [*low, 0], "max": [*high, step_count - 1]}, step_count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("points", "nodes", "partition"))
    parser.add_argument("store", type=Path, help="the .luxar.zarr directory to write")
    parser.add_argument("--count", type=int, default=10**9, help="of points")
    parser.add_argument("--source", type=Path, metavar="NODE")
    parser.add_argument("--steps", type=int, default=48)
    arguments = parser.parse_args()
    if arguments.kind == "points":
        write_points(arguments.store, arguments.count)
    else:
        is_partitioned = arguments.kind == "partition"
        write_time_lapse(arguments.store, arguments.source, arguments.steps, is_partitioned)


if __name__ == "__main__":
    main()
