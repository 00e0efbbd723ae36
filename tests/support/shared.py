"""The reference scenes, images and tools, which are stored next to the repository."""

import os
import runpy
from functools import cache
from pathlib import Path

import pytest

SHARED_DIRECTORY = Path(__file__).resolve().parents[3] / "shared"
REFERENCE_DIRECTORY = SHARED_DIRECTORY / "reference"


def require_resource(is_available, reason):
    """Skip the test unless `is_available`; in CI, fail it."""
    if not is_available:
        (pytest.fail if os.environ.get("LUXAR_REQUIRE_SHARED") else pytest.skip)(reason)


def list_reference_names():
    """Return the reference scenes' names, or a placeholder that skips if there are none."""
    return sorted(path.stem for path in REFERENCE_DIRECTORY.glob("images/*.png")) or ["none"]


def get_reference_scene(name):
    path = REFERENCE_DIRECTORY / "scenes" / f"{name}.luxar.zarr.zip"
    require_resource(path.exists(), f"no reference scenes in {REFERENCE_DIRECTORY}")
    return path


@cache
def _load_compare_function():
    return runpy.run_path(str(REFERENCE_DIRECTORY / "compare.py"))["compare"]


def compare_images(reference, image):
    """Return foreground PSNR and brightness ratio of two PNG files or top-down uint8 arrays."""
    require_resource(REFERENCE_DIRECTORY.is_dir(), f"no reference tools in {REFERENCE_DIRECTORY}")
    return _load_compare_function()(reference, image)


def assert_matches_reference(reference, image, psnr=38):
    score = compare_images(reference, image)
    assert score.psnr >= psnr and abs(score.brightness - 1) <= 0.03, score
