"""The array script on a real Slurm from Debian's packages. Needs root: `pytest -m cluster`."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import movies, stores

from luxar_blender import cli

pytestmark = pytest.mark.cluster

PACKAGES = ("slurmctld", "slurmd", "slurm-client", "munge", "iproute2", "hostname")
ISOLATED = ("unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child")
OPTIONS = ("--turntable", "1", "--fps", "8", "--play", "time", "--size", "96x72")


@pytest.fixture(scope="module")
def slurm():
    if not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged", "ip"))):
        # Runlevel 1 keeps the packages from starting their own daemons.
        environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "RUNLEVEL": "1"}
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        install = ["apt-get", "install", "-qqy", "--no-install-recommends", *PACKAGES]
        subprocess.run(install, env=environment, check=True)


def run_slurm_array(directory, *arguments):
    """Return the state of each job once all have ended."""
    script = movies.ROOT / "scripts" / "slurm_render.sh"
    process = subprocess.run(
        [*ISOLATED, Path(__file__).with_name("with_slurm.sh"), script, "3", *arguments],
        cwd=directory,
        env={**movies.ENVIRONMENT, "LUXAR_BLENDER": " ".join(movies.COMMAND)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    return sorted(re.findall(r"JobState=(\w+)", process.stdout))


@pytest.mark.parametrize("output", ["my frames/####.png", "movie.mp4"])
def test_array_job_matches_single_process_render(slurm, tmp_path_factory, output):
    split, single = tmp_path_factory.mktemp("split"), tmp_path_factory.mktemp("single")
    store = str(stores.write_time_lapse(single / "lapse.luxar.zarr"))
    assert run_slurm_array(split, store, "-o", output, *OPTIONS) == ["COMPLETED"] * 4
    logs = "".join(log.read_text() for log in split.glob("slurm-*.out"))
    assert "8 of 8 frames are there already" in logs
    assert cli.run(["render", store, "-o", str(single / output), *OPTIONS]) == 0
    if output.endswith(".mp4"):
        a, b = (
            movies.read_video(directory / output, directory / "decoded")[0]
            for directory in (split, single)
        )
    else:
        a, b = (
            [*movies.read_frames(directory / "my frames").values()] for directory in (split, single)
        )
    assert len(a) == 8
    np.testing.assert_array_equal(a, b)


def test_failed_tasks_are_not_joined(slurm, tmp_path_factory):
    directory = tmp_path_factory.mktemp("failed")
    states = run_slurm_array(directory, "missing.luxar.zarr", "-o", "movie.mp4", *OPTIONS)
    assert states == ["CANCELLED", "FAILED", "FAILED", "FAILED"]
    assert not (directory / "movie.mp4").exists()
