"""Corrupt tables at random for SECONDS, and list the seeds that raise unexpected exceptions.

python scripts/fuzz_tables.py SECONDS [FIRST_SEED]
"""

import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import tables

from luxar_blender.errors import StoreError
from luxar_blender.store.opening import open_source

TOKENS = [
    *(b"", b'"', b",", b";", b"\t", b"\n", b"\r", b"\0", b"\xff", b"<", b"#", b"x", b"z", b"t"),
    *(b"nan", b"inf", b"-1", b"0", b"1e29", b"1e38", b"1e400", b"1e-44", b"0.5", b"1,5", b"9" * 30),
    *(b"null", b"[]", b"{}", b"true", b"track", b"radius", b"uncertainty", b"frame"),
]
SAMPLES = {
    "tracks.csv": tables.TRACKS_CSV,
    "localizations.csv": tables.LOCALIZATIONS_CSV,
    "neuron.swc": tables.SWC,
    "lineage.xml": tables.TRACKMATE_XML,
}


def corrupt_bytes(content: bytes, generator: random.Random) -> bytes:
    for _ in range(generator.randint(1, 3)):
        words = [match.span() for match in re.finditer(rb"[\w.-]+", content)] or [(0, 0)]
        offset = generator.randint(0, len(content))
        spans = [generator.choice(words)] * 6 + [(offset, offset + 1), (offset, len(content))]
        start, stop = generator.choice(spans)
        content = content[:start] + generator.choice(TOKENS) + content[stop:]
    return content


def check_source(path: Path) -> None:
    """Read the first and last slices, and check the invariants of `Geometry`."""
    source = open_source(path)
    time_axis = source.dimensions[-1]
    for leaf in source.root.children:
        assert np.isfinite(leaf.bounds).all() and np.isfinite(leaf.display_gain)
        for position in time_axis.range:
            data_slice = source.slice({time_axis.name: position})
            for column in leaf.column_ranges:
                geometry = source.build_query(leaf, data_slice, value_column=column).read()
                names = {*vars(geometry), *geometry.PACKED_ATTRIBUTES}
                values = (getattr(geometry, name) for name in names)
                arrays = (value for value in values if isinstance(value, np.ndarray))
                assert all(np.isfinite(array).all() for array in arrays)
                assert (getattr(geometry, "segments", np.empty(0)) < geometry.vertex_count).all()
        source.read_element(leaf, 0)


def main(seconds: int, first_seed: int = 0) -> int:
    warnings.simplefilter("error", RuntimeWarning)
    seed, rejected_count, failure_count = first_seed, 0, 0
    with tempfile.TemporaryDirectory() as directory:
        paths = [tables.write_text(Path(directory, name), text) for name, text in SAMPLES.items()]
        paths.append(tables.write_geff(Path(directory, "lineage.geff")))
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            generator = random.Random(seed)
            path = generator.choice(paths)
            members = sorted(member for member in path.rglob("*") if member.is_file())
            file = generator.choice([*members, *[path / "zarr.json"] * 10]) if members else path
            original = file.read_bytes()
            file.write_bytes(corrupt_bytes(original, generator))
            try:
                check_source(path)
            except StoreError as error:
                rejected_count += 1
                assert "\n" not in str(error), seed
            except Exception:
                failure_count += 1
                print(f"seed {seed}:", traceback.format_exc(limit=-2))
            file.write_bytes(original)
            seed += 1
    print(f"{seed - first_seed} tables, {rejected_count} refused, {failure_count} mishandled")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
