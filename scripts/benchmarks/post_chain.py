"""Time the filters, the denoiser, bloom, the fused pass and reading back, at 1920 x 1080."""

from collections.abc import Callable
from time import perf_counter

import bpy  # noqa: F401  (makes gpu importable)
import gpu
import numpy as np

from luxar_blender.blender.common.headless import start_gpu
from luxar_blender.core.viewer_config import ViewerConfig
from luxar_blender.render.device import textures
from luxar_blender.render.inputs.output_settings import OutputSettings, parse_filters
from luxar_blender.render.pipeline.render_result import ResidentResult
from luxar_blender.render.post.bloom import Bloom
from luxar_blender.render.post.denoiser import Denoiser, NoisyFrame
from luxar_blender.render.post.edge_aware import EdgeAwareFilter, GuideTextures
from luxar_blender.render.post.filters import FilterStackPass
from luxar_blender.render.post.post_process_plan import PostProcessPlan
from luxar_blender.render.post.post_processor import PostProcessor
from luxar_blender.render.post.temporal import TemporalAccumulator
from luxar_blender.render.post.texture_region import TextureRegion

SIZE = (1920, 1080)
WHOLE = (0, 0, *SIZE)


def create_image(*channels: object) -> textures.Texture:
    return textures.create_texture(
        SIZE, "RGBA32F", np.dstack(np.broadcast_arrays(*channels)).astype("f4")
    )


def build_stages() -> list[tuple[str, float | None, Callable[[], object]]]:
    """Return each stage's name, its target in ms and a function that queues it."""
    x, y = np.meshgrid(np.linspace(-1, 1, SIZE[0]), np.linspace(-1, 1, SIZE[1]))
    radiance = create_image(*np.random.default_rng(0).exponential(0.2, (3, *x.shape)), 1)
    guides = GuideTextures(
        create_image(x, y, np.cos(x), 1), create_image(np.sin(x), 0, np.cos(x), 0)
    )
    motion = {1: np.diag([0.99, 0.99, 1, 1])}
    filters, edge_aware, history, bloom = (
        FilterStackPass(),
        EdgeAwareFilter(),
        TemporalAccumulator(),
        Bloom(),
    )
    denoiser, post_processor, region = Denoiser(), PostProcessor(), TextureRegion(radiance, WHOLE)
    traced = NoisyFrame(color=radiance, guides=guides, motion=motion, albedo=radiance, aliased=True)
    plain = PostProcessPlan(ViewerConfig(), OutputSettings(), SIZE)
    rich = ViewerConfig.from_attributes({"cinematic_mode": True, "fxaa_enabled": True})
    cinematic = PostProcessPlan(rich, OutputSettings(), SIZE)
    result = ResidentResult(WHOLE, radiance, lambda: radiance, textures.TexturePool())

    def bind_filter_stack(text: str) -> Callable[[], object]:
        return lambda: filters.apply(radiance, parse_filters(text))

    def run_atrous() -> textures.Texture:
        return edge_aware.denoise(radiance, guides, full=False)

    def run_bloom() -> textures.Texture:
        bloom.prefilter_tile(region, WHOLE, cinematic)
        return bloom.blur_pyramid(cinematic)

    return [
        ("box:4", 0.2, bind_filter_stack("box:4")),
        ("box:64", None, bind_filter_stack("box:64")),
        ("gaussian:2", None, bind_filter_stack("gaussian:2")),
        ("median:1", None, bind_filter_stack("median:1")),
        ("à-trous", None, run_atrous),
        (
            "reprojection, accumulation",
            None,
            lambda: history.add_frame(radiance, guides.position, motion),
        ),
        ("all three", 1.5, lambda: history.add_frame(run_atrous(), guides.position, motion)),
        ("with albedo and pixel filter", None, lambda: denoiser.denoise(traced)),
        ("bilateral, radius 16", None, lambda: edge_aware.denoise(radiance, guides, full=True)),
        ("fused pass", None, lambda: post_processor.render_display(region, None, WHOLE, plain)),
        ("bloom", None, run_bloom),
        (
            "cinematic with FXAA",
            None,
            lambda: post_processor.render_display(region, run_bloom(), WHOLE, cinematic),
        ),
        ("wait", None, result.wait_for_gpu),
        ("read 8 bits", 1000 / 60, result.read_uint8),
        ("read 16 bits", None, result.read_uint16),
        ("read floats", None, result.read_linear),
    ]


def main() -> None:
    start_gpu()
    repeats = 1 if gpu.platform.device_type_get() == "SOFTWARE" else 30
    marker = textures.create_texture((1, 1), "RGBA32F")

    def measure_milliseconds(action: Callable[[], object]) -> float:
        marker.read()
        start = perf_counter()
        for _ in range(repeats):
            action()
        textures.wait_for(marker)
        return 1000 * (perf_counter() - start) / repeats

    print(f"{gpu.platform.renderer_get()}\n| Stage | ms | Target |\n|---|---|---|")
    for name, target, action in build_stages():
        best = min(measure_milliseconds(action) for _ in range(3))
        print(f"| {name} | {best:.3f} | {f'under {target:.3g}' if target else ''} |", flush=True)


if __name__ == "__main__":
    main()
