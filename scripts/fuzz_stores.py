"""Corrupt a store at random for SECONDS, and list the seeds that raise unexpected exceptions.

python scripts/fuzz_stores.py SECONDS [FIRST_SEED]
"""

import sys
import tempfile
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.reading import corrupt_and_read
from support.stores import write_every_feature


def main(seconds: int, first_seed: int = 0) -> int:
    seed, rejected_count, failure_count = first_seed, 0, 0
    with tempfile.TemporaryDirectory() as directory:
        store = write_every_feature(Path(directory, "fuzz.luxar.zarr"))
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                rejected_count += corrupt_and_read(store, seed)
            except Exception:
                failure_count += 1
                print(f"seed {seed}:", traceback.format_exc(limit=-2))
            seed += 1
    print(f"{seed - first_seed} stores, {rejected_count} refused, {failure_count} mishandled")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
