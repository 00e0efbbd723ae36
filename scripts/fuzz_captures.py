"""Corrupt capture files at random for SECONDS, and list the seeds that are mishandled.

python scripts/fuzz_captures.py SECONDS [FILE...]

Each FILE is corrupted in a copy, in addition to a synthetic file of each format.
"""

import json
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import captures

from luxar_blender.errors import StoreError
from luxar_blender.store.opening import open_source

TOKEN = re.compile(rb'"[^"]*"|\[[^][]*\]|[\w.+-]+')
REPLACEMENTS = b'0 1 -1 3 255 0.5 1e30 1e999 99999999 18446744073709551616 null true "" "\\u0000" [] {} [0] [[]] uchar double list x'  # noqa: E501
MAX_SECONDS = 2


def write_samples(directory: Path) -> list[Path]:
    gaussians = captures.make_gaussians(20, degree=1)
    paths = [write(directory / name, gaussians) for name, write in captures.WRITERS.items()]
    names = ("x", "y", "z", "red", "green", "blue")
    columns = dict(zip(names, np.hstack(gaussians[:2]).T, strict=True))
    paths.append(captures.write_ply(directory / "cloud.ply", columns))
    with zipfile.ZipFile(directory / "a.sog") as archive:
        archive.extractall(directory)
    document, buffer = captures.build_gltf(gaussians)
    document["buffers"][0]["uri"] = "a.bin"
    document["nodes"][0] |= {"rotation": [0, 0, 0, 1], "scale": [1, 1, 1], "children": []}
    (directory / "a.bin").write_bytes(buffer)
    (directory / "a.gltf").write_text(json.dumps(document))
    metadata = json.loads((directory / "meta.json").read_bytes())
    for attribute in ("scales", "sh0", "shN"):  # short numbers, so that keys are hit as often
        metadata[attribute]["codebook"] = [0] * 256
    (directory / "meta.json").write_text(json.dumps(metadata))
    return [*paths, directory / "a.gltf", directory / "meta.json"]


def corrupt_content(content: bytes, generator: random.Random) -> bytes:
    result = bytearray(content)
    for _ in range(generator.randint(1, 3)):
        tokens, choice = [*TOKEN.finditer(bytes(result[:4000]))], generator.random()
        if choice < 0.55 and tokens:
            result[slice(*generator.choice(tokens).span())] = generator.choice(REPLACEMENTS.split())
        elif choice < 0.95:
            start = generator.randrange(min(generator.choice((40, 400, 1 << 30)), len(result) + 1))
            result[start : start + 1] = generator.randbytes(1)
        else:
            del result[generator.randrange(len(result) + 1) :]
    return bytes(result)


def check_file(path: Path) -> bool:
    """Return whether the file is refused. Otherwise, assert that its values are finite."""
    try:
        source = open_source(path)
    except StoreError as error:
        assert "\n" not in str(error)
        return True
    json.dumps(source.viewer_config, allow_nan=False)
    for leaf in source.root.children:
        geometry = source.read(leaf)
        for name in geometry.PACKED_ATTRIBUTES:
            assert (values := getattr(geometry, name)) is None or np.isfinite(values).all(), name
    return False


def main(seconds: float, extra_paths: list[Path]) -> int:
    warnings.simplefilter("error")
    seed = refused_count = failure_count = 0
    with tempfile.TemporaryDirectory() as directory:
        paths = [*write_samples(Path(directory)), *extra_paths]
        samples = [(Path(directory, path.name), path.read_bytes()) for path in paths]
        deadline = time.monotonic() + seconds
        while (start := time.monotonic()) < deadline:
            path, content = samples[seed % len(samples)]
            path.write_bytes(corrupt_content(content, random.Random(seed)))
            try:
                refused_count += check_file(path)
                assert time.monotonic() - start < MAX_SECONDS
            except Exception:
                failure_count += 1
                print(f"seed {seed}, {path.name}:", traceback.format_exc(limit=-2))
            seed += 1
    print(f"{seed} files, {refused_count} refused, {failure_count} mishandled")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), [*map(Path, sys.argv[2:])]))
