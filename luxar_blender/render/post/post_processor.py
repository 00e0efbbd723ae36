"""Converts an HDR image and its bloom texture to the display image."""

from ...core.viewer_config import TONE_MAPPINGS
from ..device.layouts import pack_vector
from ..device.programs import get_program
from ..device.textures import Texture, TexturePool
from ..inputs.frame import Region
from .post_process_plan import PostProcessPlan
from .texture_region import TextureRegion, enable_bilinear, get_texture_dimensions


class PostProcessor:
    """Runs the fused pass and anti-aliasing. A result is valid until its method is called again."""

    def __init__(self) -> None:
        self._texture_pool = TexturePool()

    def render_display(
        self, source: TextureRegion, bloom: Texture | None, window: Region, plan: PostProcessPlan
    ) -> Texture:
        """Return `window` tone-mapped and sRGB-encoded, with coverage in alpha."""
        display = self._run_fused_pass(
            "display", source, bloom, plan.get_processed_region(window), plan
        )
        if plan.config.fxaa_enabled:
            display = self._apply_fxaa(display, plan.get_supersampled_region(window))
        return self._downsample("display", display, window, plan)

    def render_hdr(
        self, source: TextureRegion, bloom: Texture | None, window: Region, plan: PostProcessPlan
    ) -> Texture:
        """Return `window` in HDR before exposure, with bloom, lens distortion and noise."""
        processed = self._run_fused_pass(
            "hdr", source, bloom, plan.get_supersampled_region(window), plan
        )
        return self._downsample("hdr", processed, window, plan)

    def _run_fused_pass(
        self,
        name: str,
        source: TextureRegion,
        bloom: Texture | None,
        region: Region,
        plan: PostProcessPlan,
    ) -> TextureRegion:
        config, output_settings = plan.config, plan.output_settings
        target = self._texture_pool.get(name, region[2:])
        get_program(
            "post/post_process.glsl",
            HDR_ONLY=name == "hdr",
            DRAFT=get_texture_dimensions(source.texture) != source.region[2:],
            BLOOM=bloom is not None,
            SOLIDS=source.solids is not None,
            LENS=config.chromatic_lens_distortion_enabled,
            NOISE=config.detector_noise_enabled,
            TONE_MAPPING=TONE_MAPPINGS.index(config.tone_mapping),
            VIGNETTE=config.vignette_enabled,
            TRANSPARENT=output_settings.transparent,
            INVERT=output_settings.invert,
            KEEP_HUES=output_settings.invert and output_settings.keep_hues,
            MARK_CLIPPED=output_settings.mark_clipped,
        ).run(
            *region[2:],
            source=enable_bilinear(source.texture),
            bloom=bloom,
            solids=None if source.solids is None else enable_bilinear(source.solids),
            target=target,
            origins=pack_vector(
                "origins", target_origin=region[:2], source_origin=source.region[:2]
            ),
            extent=source.region[2:],
            grade=pack_vector(
                "grade",
                gain=2**config.exposure,
                offset=config.global_offset,
                inverse_gamma=1 / config.global_gamma,
                bloom_strength=config.bloom_strength,
            ),
            frame=pack_vector(
                "frame",
                image_size=plan.supersampled_size,
                vignette_darkness=config.vignette_darkness,
                vignette_scale=max(config.vignette_offset, 1e-6) ** -2,
            ),
            distortion=pack_vector(
                "distortion",
                coefficients=(
                    config.chromatic_lens_distortion_x,
                    config.chromatic_lens_distortion_y,
                ),
                dispersion=config.chromatic_lens_dispersion,
                skew=config.chromatic_lens_skew,
            ),
            intrinsics=pack_vector(
                "intrinsics",
                focal_length=(
                    config.chromatic_lens_focal_length_x,
                    config.chromatic_lens_focal_length_y,
                ),
                principal_x=config.chromatic_lens_principal_point_x,
                principal_y=config.chromatic_lens_principal_point_y,
            ),
            noise_params=pack_vector(
                "noise_params",
                photon_gain=max(config.detector_noise_photon_gain, 1e-4),
                readout_sigma=config.detector_noise_readout_sigma,
                pattern_sigma=config.detector_noise_fpn_sigma,
                cells_per_pixel=1 / plan.pixel_ratio,
            ),
            seed=output_settings.seed % 2**31,
        )
        return TextureRegion(target, region)

    def _apply_fxaa(self, display: TextureRegion, region: Region) -> TextureRegion:
        target = self._texture_pool.get("fxaa", region[2:])
        shift = (region[0] - display.region[0], region[1] - display.region[1])
        get_program("post/fxaa.glsl").run(
            *region[2:], source=display.texture, target=target, shift=shift
        )
        return TextureRegion(target, region)

    def _downsample(
        self, name: str, source: TextureRegion, window: Region, plan: PostProcessPlan
    ) -> Texture:
        if plan.supersampled_size == plan.size:
            return source.texture
        target = self._texture_pool.get(f"downsampled {name}", window[2:])
        get_program("post/downsample.glsl").run(
            *window[2:],
            source=source.texture,
            target=target,
            origins=pack_vector(
                "origins", target_origin=window[:2], source_origin=source.region[:2]
            ),
            scale=(
                plan.supersampled_size[0] / plan.size[0],
                plan.supersampled_size[1] / plan.size[1],
            ),
        )
        return target
