"""Denoise a 1-sample Cycles animation, and score it beside Blender's OpenImageDenoise.

PSNR is of displayed values against a render with many samples. Flicker is the mean change of the
error from frame to frame, in 8-bit levels. Our time includes reading the files; OpenImageDenoise's
is what it adds to a render.
"""

import argparse
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from luxar_blender.blender.common.headless import start_gpu
from luxar_blender.blender.denoising.files import MultilayerExrFile
from luxar_blender.blender.denoising.passes import enable_passes
from luxar_blender.blender.denoising.sequence import denoise_sequence

from . import lit_box

SCORED = 3
"""The last frames, by which the history has filled."""


def main(directory: Path, rows: int, samples: int) -> None:
    start_gpu()
    scene = lit_box.build((rows * 4 // 3, rows))
    enable_passes(scene)

    def render_timed(name: str, samples: int, first: int = 1) -> tuple[list[Path], float]:
        start = perf_counter()
        files = lit_box.render(scene, directory / name, samples, first)
        return files, (perf_counter() - start) / len(files)

    clean, _ = render_timed("clean", samples, lit_box.FRAMES - SCORED + 1)
    noisy, tracing = render_timed("noisy", 1)
    scene.cycles.use_denoising = True
    smooth, both = render_timed("smooth", 1)
    results = {
        "1 sample": ([*map(lit_box.shown, noisy)], 0.0),
        "OpenImageDenoise": ([*map(lit_box.shown, smooth)], both - tracing),
    }
    files = [*map(MultilayerExrFile, noisy)]
    for name, full in (("ours, fast", False), ("ours, full", True)):
        list(denoise_sequence(files[:2], full=full))  # compiles
        start = perf_counter()
        frames = list(denoise_sequence(files, full=full))
        seconds = (perf_counter() - start) / len(frames)
        results[name] = [lit_box.displayed(frame[::-1]) for frame in frames], seconds

    expected = np.array([*map(lit_box.shown, clean)])
    before = lit_box.psnr(np.array(results["1 sample"][0][-SCORED:]), expected)
    print("| | PSNR | Gain (target 10 dB) | Flicker | ms a frame |\n|---|---|---|---|---|")
    for name, (frames, seconds) in results.items():
        last = np.array(frames[-SCORED:])
        psnr, flicker = (
            lit_box.psnr(last, expected),
            255 * abs(np.diff(last - expected, axis=0)).mean(),
        )
        print(
            f"| {name} | {psnr:.1f} | {psnr - before:.1f} | {flicker:.2f} | {1000 * seconds:.0f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=240)
    parser.add_argument("--samples", type=int, default=256, help="of the render to compare with")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), arguments.rows, arguments.samples)
