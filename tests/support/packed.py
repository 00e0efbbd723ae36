"""Stores with enough points or splats to be read as packed blocks, and switches for reading."""

from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import numpy as np

from luxar_blender.core import blocks
from luxar_blender.store.luxar.slicing import deferred, packed
from luxar_blender.store.streaming import cache as slice_caches

from . import stores

COUNT = 1200
"""Packed within `use_small_blocks`."""


@contextmanager
def use_small_blocks():
    """Pack slices of 100 rows or more, in blocks of at most 512."""
    with (
        patch.object(packed, "MIN_PACKED_ROWS", 100),
        patch.object(slice_caches, "MIN_SUBSAMPLED_COUNT", 100),
        patch.object(blocks, "MAX_BLOCK_ROWS", 512),
        patch.object(deferred, "_MAX_PART_ROWS", 300),
    ):
        yield


@cache
def write_encodings(directory, encoding):
    """Write a node for each way in which a packed column is decoded, and return the path.

    Unquantised nodes hardly differ, so "precision" writes only two.
    """
    path, rng = directory / f"encodings-{encoding}.luxar.zarr", np.random.default_rng(0)
    palette = rng.uniform(0.1, 1, (5, 3)).astype("f4")
    nodes = {
        "points": ("points", {}),
        "plain": ("points", {"colors": None, "radii": 0.03}),
        "tables": (
            "points",
            {
                "colors": palette[rng.integers(5, size=COUNT)],
                "radii": rng.choice(palette[0] / 9, COUNT),
            },
        ),
        "bytes": ("points", {"colors": rng.integers(256, size=(COUNT, 4), dtype="u1")}),
        "bright": ("points", {"colors": rng.lognormal(0, 2, (COUNT, 3)).astype("f4")}),
        "mapped": (
            "points",
            {
                "colors": None,
                "scalars": rng.normal(size=COUNT).astype("f4"),
                "sharpness": rng.random(COUNT, "f4"),
                "colormap": "viridis",
            },
        ),
        "ladder": ("points", {"additive_lod": {"n_lods": 3, "seed": 0}}),
        "gsplats": ("gsplats", {"amplitudes": rng.lognormal(0, 3, COUNT).astype("f4")}),
    }
    if encoding == "precision":
        nodes = {name: nodes[name] for name in ("points", "gsplats")}
    with stores.compile_store(path, encoding=encoding, ordering_method="morton") as scene:
        for seed, (name, (kind, overrides)) in enumerate(nodes.items()):
            stores.add_random_node(scene, kind, name, COUNT, seed=seed, **overrides)
    return path


def read_deferred(query):
    """Return the slice as a cache gives it when it exceeds the memory budget."""
    slice_cache = slice_caches.SliceCache()
    slice_cache.max_resident_bytes = 0
    slice_cache.process_pool.select_queries = lambda *_: []  # workers lack `use_small_blocks`
    return slice_cache.get(query)
