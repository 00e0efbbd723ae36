"""The post-processing settings of an image, and the source region of each output region."""

from ...core.viewer_config import ViewerConfig
from ..inputs import regions
from ..inputs.frame import Region
from ..inputs.output_settings import OutputSettings
from ..inputs.regions import Size
from . import lens

MAX_SUPERSAMPLING = 4.0


class PostProcessPlan:
    """The image is drawn at `supersampled_size` and downsampled to `size`."""

    def __init__(
        self,
        config: ViewerConfig,
        output_settings: OutputSettings,
        size: Size,
        pixel_ratio: float = 1,
    ) -> None:
        self.config, self.output_settings, self.size = config, output_settings, size
        self.pixel_ratio = pixel_ratio
        """Scales all lengths in pixels, so that 4K looks like a sharper 1080p."""
        is_supersampled = config.ssaa_enabled and not output_settings.draft
        self.supersampling = (
            min(config.ssaa_multiplier, MAX_SUPERSAMPLING) if is_supersampled else 1.0
        )
        width, height = (int(side * self.supersampling + 0.5) for side in size)
        self.supersampled_size = (width, height)

    @property
    def is_pixelwise(self) -> bool:
        """Whether each output pixel depends only on its own HDR pixel, apart from bloom."""
        config = self.config
        reads_neighbors = config.fxaa_enabled or config.chromatic_lens_distortion_enabled
        return (
            not (reads_neighbors or self.output_settings.filters)
            and self.supersampled_size == self.size
        )

    def get_supersampled_region(self, window: Region) -> Region:
        """Return the supersampled pixels that cover `window`."""
        if self.supersampled_size == self.size:
            return window
        return regions.rescale_region(window, self.size, self.supersampled_size)

    def get_processed_region(self, window: Region) -> Region:
        """Return the region that the fused pass writes for `window`, with FXAA's margin."""
        region = self.get_supersampled_region(window)
        return (
            regions.expand_region(region, 1, self.supersampled_size)
            if self.config.fxaa_enabled
            else region
        )

    def get_source_region(self, window: Region) -> Region:
        """Return the region of the HDR image that `window` depends on, apart from bloom."""
        region = self.get_processed_region(window)
        if self.config.chromatic_lens_distortion_enabled and region[2:] != self.supersampled_size:
            low, high = lens.compute_source_bounds(
                self.config,
                self.supersampled_size,
                region[:2],
                (region[0] + region[2], region[1] + region[3]),
                self.config.chromatic_lens_dispersion,
            )
            (left, bottom), (right, top) = low - 1, high + 1
            return regions.clamp_region(left, bottom, right, top, self.supersampled_size)
        return region
