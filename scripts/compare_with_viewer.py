"""Compare our pictures with those of Luxar's web viewer, on scenes outside the reference set.

    python scripts/compare_with_viewer.py demos DIR      Luxar's own offline demos
    python scripts/compare_with_viewer.py corners DIR    the scenes of tests/support/corners.py
    python scripts/compare_with_viewer.py random DIR     a hundred random mixtures of features
    python scripts/compare_with_viewer.py stores DIR     any stores in DIR/stores

DIR keeps the stores and the viewer's pictures, so a second run only renders and compares. It
needs the development environment, Chromium and the reference tools that the tests use.
"""

import argparse
import fnmatch
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(REPOSITORY), str(REPOSITORY / "tests")]

from support import corners, random_scenes  # noqa: E402
from support.shared import REFERENCE_DIRECTORY, compare_images  # noqa: E402
from support.stores import edit_metadata  # noqa: E402

from luxar_blender import cli  # noqa: E402
from luxar_blender.store.storage.locations import get_store_name  # noqa: E402

DEMOS = {
    "lorenz": "--points=60000",
    "rainbow_sphere": "--points=30000",
    "spiral_galaxy": "--stars=60000",
    "hilbert_curve_3d": "--max-order=4",
    "nd_transforms": "",
    "collision": "--events=3",
    "particle_collision_animated": "--events=2 --frames=20",
    "ocean": "--jellyfish=3 --frames=8",
    "turing_patterns": "--size=64 --steps=2000",
    "fractals_4d": "--grid=30",
    "exotic_surfaces": "--resolution=32",
    "cloud": "--parcels=20000 --frames=6",
    "forest": "--trees=25 --iterations=3",
    "galaxy_simulation": "--stars=15000 --frames=5",
}
"""The options that keep each demo small."""
DEMO_MEMORY_LIMIT = 4 * 2**30
"""In bytes. A demo that exceeds it fails instead of exhausting system memory."""
SIZE = "480x360"
BRIGHTNESS_TOLERANCE = 0.03


def build_demo(name: str, store: Path) -> None:
    luxar = Path(sys.executable).with_name("luxar")
    with tempfile.TemporaryDirectory(dir=store.parent.parent) as datasets:
        command = [str(luxar), "demo", "run", name, "--", *DEMOS[name].split(), "--no-serve"]
        environment = {**os.environ, "LUXAR_DATASETS_DIR": datasets}
        process = subprocess.run(
            command,
            env=environment,
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda: resource.setrlimit(
                resource.RLIMIT_DATA, (DEMO_MEMORY_LIMIT, DEMO_MEMORY_LIMIT)
            ),
            check=False,
        )
        if process.returncode == 0:
            next(Path(datasets).rglob("*.luxar.zarr")).rename(store)


def find_stores(kind: str, directory: Path, name_pattern: str) -> Iterator[tuple[Path, str]]:
    """Yield each store and its image size, generating missing stores."""
    directory.mkdir(parents=True, exist_ok=True)
    if kind == "stores":
        yield from (
            (store, SIZE) for store in sorted(directory.glob(f"{name_pattern}.luxar.zarr*"))
        )
        return
    sizes, build = dict.fromkeys(DEMOS, SIZE), build_demo
    if kind == "corners":
        sizes = {name: "{}x{}".format(*corners.get_image_size(name)) for name in corners.SCENES}
        build = corners.write_scene
    elif kind == "random":
        sizes, build = {f"random-{seed:02}": SIZE for seed in range(100)}, random_scenes.write_scene
    for name in fnmatch.filter(sizes, name_pattern):
        if not (store := directory / f"{name}.luxar.zarr").exists():
            build(name, store)
        yield store, sizes[name]


def capture_viewer_image(store: Path, image_path: Path, size: str) -> bool:
    """Capture the viewer's image, from a copy without animation so that the view converges."""
    with tempfile.TemporaryDirectory() as directory:
        if (store / "zarr.json").exists():
            store = shutil.copytree(store, Path(directory, store.name))
            with edit_metadata(store) as root:
                root["attributes"].get("viewer_config", {}).pop("animation", None)
        command = [sys.executable, REFERENCE_DIRECTORY / "viewer.py", "capture", store, image_path]
        return not subprocess.run([*command, "--size", size, "--angle", "gl-egl"]).returncode


def compare_store(store: Path, size: str, directory: Path) -> bool:
    name = get_store_name(store)
    reference_path, actual_path = (
        directory / "viewer" / f"{name}.png",
        directory / "ours" / f"{name}.png",
    )
    if not (reference_path.exists() or capture_viewer_image(store, reference_path, size)):
        return False
    # The reference is captured without detector noise, which differs in every frame.
    disable_noise = "detector_noise_enabled=false"
    if cli.run(
        ["render", str(store), "-o", str(actual_path), "--size", size, "--set", disable_noise]
    ):
        return False
    try:
        score = compare_images(reference_path, actual_path)
    except ValueError as error:  # a blank picture
        print(f"error: {name}: {error}")
        return False
    brightness_matches = abs(score.brightness - 1) <= BRIGHTNESS_TOLERANCE
    is_match = brightness_matches and score.psnr >= corners.get_min_psnr(name)
    verdict = "matches" if is_match else "DIFFERS"
    print(f"{verdict} {name:32} {score.psnr:5.1f} dB  brightness {score.brightness:.3f}")
    return is_match


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kind", choices=("demos", "corners", "random", "stores"))
    parser.add_argument("directory", type=Path)
    parser.add_argument("--only", default="*", metavar="GLOB", help="the names to compare")
    arguments = parser.parse_args()
    stores = find_stores(arguments.kind, arguments.directory / "stores", arguments.only)
    verdicts = [compare_store(store, size, arguments.directory) for store, size in stores]
    print(f"{sum(verdicts)} of {len(verdicts)} match")
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
