"""Small stores for tests, written by the real Luxar compiler.

with compile_store(tmp_path / "a.luxar.zarr") as scene:
    scene.add_points("dots", **points(100), intensity=0.5)
"""

import json
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

KINDS = ("points", "lines", "gsplats", "mesh")


def make_dimension(name, count=None, **fields):
    """Return a displayed dimension or, given `count`, a hidden one from 0 to `count - 1`."""
    import luxar

    if count:
        fields = {"range": (0, count - 1), "step": 1, "display": False, "discrete": True, **fields}
    return luxar.Dimension(name, **fields)


async def _call_inline(function, *arguments, **keywords):
    return function(*arguments, **keywords)


@contextmanager
def compile_store(
    path, dimensions="xyz", *, config=None, zarr_format=3, encoding="auto", **options
):
    """Yield a luxar.Scene that is written to `path`, which ends in .luxar.zarr or .luxar.zarr.zip.

    A dimension is a name or a `make_dimension(...)`. `config` holds luxar.ViewerConfig keywords.
    """
    import luxar
    from luxar._zarr_compat import set_zarr_format
    from luxar.encoding import EncodingMode

    luxar.set_verbosity("silent")
    set_zarr_format(zarr_format)
    axes = luxar.Dimensions([make_dimension(d) if isinstance(d, str) else d for d in dimensions])
    mode = EncodingMode(encoding)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            # zarr accesses each file on a worker thread, which costs more than the access itself.
            patch("asyncio.to_thread", _call_inline),
            luxar.LuxarZarrCompiler(path, encoding_mode=mode, **options) as compiler,
        ):
            yield compiler.create_scene(axes, config and luxar.ViewerConfig(**config))
    finally:
        set_zarr_format(3)


def _sample_uniform(rng, low, high, *shape):
    return rng.uniform(low, high, shape).astype(np.float32)


def points(count=50, ndim=3, seed=0):
    """Keywords of `add_points`: random, within ±1."""
    rng = np.random.default_rng(seed)
    return {
        "positions": _sample_uniform(rng, -1, 1, count, ndim),
        "colors": _sample_uniform(rng, 0.1, 1, count, 3),
        "radii": _sample_uniform(rng, 0.02, 0.1, count),
    }


def lines(count=50, ndim=3, seed=0):
    """Keywords of `add_lines`: one polyline of `count` vertices."""
    data = points(count, ndim, seed)
    return {"vertices": data["positions"], "widths": data["radii"] / 2, "colors": data["colors"]}


def gsplats(count=50, ndim=3, seed=0):
    """Keywords of `add_gsplats`, with correlated covariances."""
    data, rng = points(count, ndim, seed), np.random.default_rng(seed + 1)
    rows, columns = np.tril_indices(ndim)
    factors = _sample_uniform(rng, -0.03, 0.03, count, len(rows))
    factors[:, rows == columns] = _sample_uniform(rng, 0.04, 0.12, count, ndim)
    return {
        "centers": data["positions"],
        "amplitudes": _sample_uniform(rng, 0.2, 1, count),
        "cholesky_factors": factors,
        "colors": data["colors"],
    }


def mesh(count=50, ndim=3, seed=0):
    """Keywords of `add_mesh`: a strip of triangles over `count` vertices."""
    data = points(count, ndim, seed)
    faces = np.arange(count - 2, dtype=np.uint32)[:, None] + np.arange(3, dtype=np.uint32)
    return {"vertices": data["positions"], "faces": faces, "colors": data["colors"]}


def add_random_node(parent, kind, name=None, count=50, ndim=3, seed=0, **overrides):
    """Add a random node of one of `KINDS`. `name` defaults to `kind`."""
    make_data = {"points": points, "lines": lines, "gsplats": gsplats, "mesh": mesh}[kind]
    return getattr(parent, f"add_{kind}")(
        name or kind, **{**make_data(count, ndim, seed), **overrides}
    )


def write_all_kinds(path, count=50, **options):
    """Write a 3D scene with one node of each kind, and return its path."""
    with compile_store(path, **options) as scene:
        for seed, kind in enumerate(KINDS):
            add_random_node(scene, kind, count=count, seed=seed)
    return path


def write_time_lapse(path, steps=4, count=50, **options):
    """Write points named "points" over x, y, z and a hidden "time", and return the path."""
    data = points(steps * count, 4)
    data["positions"][:, 3] = np.repeat(np.arange(steps), count)
    with compile_store(path, [*"xyz", make_dimension("time", steps)], **options) as scene:
        scene.add_points("points", **data)
    return path


def write_kinds_over_time(path, steps, count, **options):
    """Write a node of each kind with `count` positions at each "time", and return the path."""
    with compile_store(path, [*"xyz", make_dimension("time", steps)], **options) as scene:
        for kind, make_data in zip(KINDS, (points, lines, gsplats, mesh), strict=True):
            data = make_data(steps * count, 4)
            next(iter(data.values()))[:, 3] = np.repeat(np.arange(steps), count)
            getattr(scene, f"add_{kind}")(kind, **data)
    return path


@contextmanager
def edit_metadata(store, key=""):
    """Yield the zarr.json of a group or array in a zarr v3 directory, to be modified in place."""
    root_file = Path(store, "zarr.json")
    root = json.loads(root_file.read_text())
    document = root["consolidated_metadata"]["metadata"][key] if key else root
    if key:  # the node no longer has the values or attributes that were hashed
        document.get("attributes", {}).pop("content_hash", None)
    yield document
    Path(store, key, "zarr.json").write_text(json.dumps(document))
    root_file.write_text(json.dumps(root))


def write_every_feature(path):
    """Write a small 5D scene with both LOD types, partitions, layers, colormaps and a texture."""
    depth = make_dimension("w", range=(-1, 1), step=1, display=False, spatial=True)
    with compile_store(path, [*"xyz", make_dimension("time", 2), depth]) as scene:
        group = scene.add_group(
            "group", layer=True, colormap="viridis", nd_transform={"time": {"offset": 0.0}}
        )
        for kind in KINDS:
            add_random_node(group, kind, count=40, ndim=5)
        flat = {"ndim": 5, "extend_to_all": ["w"]}
        add_random_node(scene, "points", "ladder", additive_lod={"n_lods": 2, "seed": 0}, **flat)
        add_random_node(scene, "gsplats", "parts", partition={"max_elements": 30}, **flat)
        add_random_node(
            scene, "points", "mapped", colors=None, scalars=np.arange(50.0), colormap="fire", **flat
        )
        texture = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
        uvs = points(50, 2)["positions"]
        add_random_node(scene, "mesh", "textured", colors=None, uvs=uvs, texture=texture, **flat)
        levels = scene.add_lod_group("levels", selector="screen-area")
        for level in range(2):
            add_random_node(levels, "lines", f"level{level}", coverage_fraction=0.1 * level, **flat)
        scene.add_text("Hello", (0.1, 0.1), visible_range={"time": 0})
    return path
