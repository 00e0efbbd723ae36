"""The scene-wide settings of a store: Luxar's `viewer_config`, declared once.

Each field of `ViewerConfig` has a `Setting`, from which the RNA properties, the parser and the
manual's table are generated. The ranges are those that Luxar's viewer accepts.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Any, Self

import numpy as np

from . import srgb
from .attributes import as_mapping, is_number

type Vector = tuple[float, float, float]

TONE_MAPPINGS = ("None", "Linear", "Reinhard", "Cineon", "ACES", "AgX", "Neutral")

CINEMATIC_DEFAULTS: Mapping[str, Any] = {
    "bloom_enabled": True,
    "bloom_strength": 0.05,
    "detector_noise_enabled": True,
    "vignette_enabled": True,
    "chromatic_lens_distortion_enabled": True,
    "chromatic_lens_distortion_x": -0.05,
    "chromatic_lens_distortion_y": -0.05,
    "chromatic_lens_dispersion": 0.035,
    "chromatic_lens_focal_length_x": 1.054,
    "chromatic_lens_focal_length_y": 1.055,
}
"""The defaults that differ in cinematic mode."""

NON_NEGATIVE_STORE_KEYS = ("chromatic_lens_principal_point_x", "chromatic_lens_principal_point_y")
"""The viewer's sliders and snapshots allow negative values, but it ignores those of a store."""

NESTED_KEYS = ("camera", "dimensions", "animation", "waypoints")
"""Nested keys that become the camera, the dimensions' values and their animation."""

PASSTHROUGH_KEYS = (
    "adaptive_dpr_enabled",
    "allow_high_dpr",
    "audio",
    "control_panel",
    "density_guard_enabled",
    "environment",
    "fly_damping",
    "fly_inertial_mode",
    "fly_movement_speed",
    "fly_rotation_damping",
    "fly_rotation_speed",
    "launch",
    "natural_drag",
    "playback_lod_depth",
    "text_scale",
    "theme",
    "title",
    "ui",
)
"""Keys that have no effect in Blender and are only preserved."""


@dataclass(frozen=True)
class Setting:
    """Validation rules and UI metadata of a value, whose type is that of `default`."""

    default: Any
    label: str
    tooltip: str
    limits: tuple[float, float] | None = None
    slider: tuple[float, float] | None = None
    """The slider's soft range, if narrower than `limits`."""
    choices: tuple[str, ...] = ()
    """Saved files store the index of a choice: only append."""
    is_color: bool = False
    """The value is sRGB text, such as `#ff8000`."""

    def validate_value(self, value: Any) -> Any:
        """Return the value in this setting's type, or None if it is not allowed."""
        if self.limits:
            if not (is_number(value) and self.limits[0] <= value <= self.limits[1]):
                return None
            return round(value) if isinstance(self.default, int) else float(value)
        if self.is_color:
            return value if re.fullmatch("#[0-9a-fA-F]{6}", str(value)) else None
        if self.choices:
            return value if value in self.choices else None
        return value if isinstance(value, bool) else None


def declare_setting[T](default: T, label: str, tooltip: str, *limits: Any, **options: Any) -> T:
    """Declare a dataclass field. `limits` holds the hard range, then optionally the soft range."""
    declared = Setting(default, label, tooltip, *limits, **options)
    return field(default=default, metadata={"setting": declared})


def get_declared_settings(dataclass_type: type) -> dict[str, Setting]:
    """Return the settings that a dataclass declares, in order."""
    members = fields(dataclass_type)
    return {member.name: member.metadata["setting"] for member in members if member.metadata}


@dataclass(frozen=True, kw_only=True)
class ViewerConfig:
    """The effective settings, under Luxar's own keys."""

    background_color: str = declare_setting(
        "#000000", "Background", "Colour behind the data", is_color=True
    )
    tone_mapping: str = declare_setting(
        "ACES", "Tone Mapping", "Curve that fits the light to the display", choices=TONE_MAPPINGS
    )
    exposure: float = declare_setting(
        0.0, "Exposure", "Gain in stops, applied after bloom", (-10, 10)
    )
    global_offset: float = declare_setting(
        0.0, "Offset", "Added to the light after exposure", (-1, 1)
    )
    global_gamma: float = declare_setting(1.0, "Gamma", "Above 1, lifts the faint parts", (0.1, 10))
    cinematic_mode: bool = declare_setting(
        False, "Cinematic", "Turn on bloom, noise, vignette and lens, except where they are set"
    )

    bloom_enabled: bool = declare_setting(False, "Bloom", "Spread a glow around bright parts")
    bloom_strength: float = declare_setting(
        0.25, "Strength", "Amount of glow added", (0, 10), (0, 2)
    )
    bloom_radius: float = declare_setting(1.0, "Radius", "Softness of the glow", (0, 10), (0, 1))
    bloom_threshold: float = declare_setting(0.01, "Threshold", "Least light that glows", (0, 1))
    bloom_levels: int = declare_setting(8, "Levels", "Each level doubles the glow's reach", (1, 12))

    vignette_enabled: bool = declare_setting(
        False, "Vignette", "Darken the picture towards its corners"
    )
    vignette_darkness: float = declare_setting(0.5, "Darkness", "How dark the corners get", (0, 1))
    vignette_offset: float = declare_setting(0.5, "Offset", "Size of the bright centre", (0, 1))

    detector_noise_enabled: bool = declare_setting(
        False, "Detector Noise", "Add a camera sensor's grain"
    )
    detector_noise_readout_sigma: float = declare_setting(
        0.002, "Readout", "Noise that changes in every frame, even in the dark", (0, 1), (0, 0.1)
    )
    detector_noise_photon_gain: float = declare_setting(
        0.002, "Photon Gain", "Light of one photon, which sets the shot noise", (0, 100), (0, 0.1)
    )
    detector_noise_fpn_sigma: float = declare_setting(
        0.001, "Fixed Pattern", "Noise that is the same in every frame", (0, 1), (0, 0.05)
    )

    chromatic_lens_distortion_enabled: bool = declare_setting(
        False, "Lens Distortion", "Bend the picture and split its colours as a lens does"
    )
    chromatic_lens_distortion_x: float = declare_setting(
        0.0, "Distortion X", "Horizontal bending: barrel above 0, pincushion below", (-1, 1)
    )
    chromatic_lens_distortion_y: float = declare_setting(
        0.0, "Distortion Y", "Vertical bending: barrel above 0, pincushion below", (-1, 1)
    )
    chromatic_lens_dispersion: float = declare_setting(
        0.02, "Dispersion", "How much more blue bends than green, and red less", (0, 1), (0, 0.5)
    )
    chromatic_lens_principal_point_x: float = declare_setting(
        0.0, "Principal Point X", "Horizontal shift, in half widths", (-1, 1)
    )
    chromatic_lens_principal_point_y: float = declare_setting(
        0.0, "Principal Point Y", "Vertical shift, in half heights", (-1, 1)
    )
    chromatic_lens_focal_length_x: float = declare_setting(
        1.0, "Focal Length X", "Above 1, narrows the picture", (0.001, 1000), (0.1, 3)
    )
    chromatic_lens_focal_length_y: float = declare_setting(
        1.0, "Focal Length Y", "Above 1, flattens the picture", (0.001, 1000), (0.1, 3)
    )
    chromatic_lens_skew: float = declare_setting(
        0.0, "Skew", "Slant of the picture", (-1, 1), (-0.1, 0.1)
    )

    fxaa_enabled: bool = declare_setting(
        False, "FXAA", "Soften jagged edges in the finished picture"
    )
    msaa_enabled: bool = declare_setting(
        False, "MSAA", "Smooth the edges of meshes; unused under SSAA"
    )
    msaa_samples: int = declare_setting(4, "Samples", "Samples of each edge", (0, 16), (2, 8))
    ssaa_enabled: bool = declare_setting(False, "SSAA", "Draw a larger picture and shrink it")
    ssaa_multiplier: float = declare_setting(
        2.0, "Multiplier", "How much larger; above 4 counts as 4", (1, 8), (1, 4)
    )

    control_type: str = declare_setting(
        "orbit", "Control", "Ortho gives an orthographic camera", choices=("orbit", "fly", "ortho")
    )
    dynamic_clipping_enabled: bool = declare_setting(
        True, "Dynamic Clipping", "Fit the camera's clipping range to the data"
    )
    auto_rotate: bool = declare_setting(False, "Auto-Rotate", "Turn the camera around its target")
    auto_rotate_speed: float = declare_setting(
        0.25, "Speed", "Turns a minute", (-100, 100), (0, 10)
    )
    auto_rotate_axis: str = declare_setting(
        "vertical",
        "Axis",
        "Axis of the turn: one of the camera's or one of the store's",
        choices=("vertical", "horizontal", "view", "world-x", "world-y", "world-z"),
    )
    auto_dolly: bool = declare_setting(
        False, "Auto-Dolly", "Move the camera to and from its target"
    )
    auto_dolly_amplitude_percent: float = declare_setting(
        15.0, "Amplitude", "Travel, in percent of the distance to the target", (1, 95)
    )
    auto_dolly_period: float = declare_setting(
        10.0, "Period", "Seconds for one move in and out", (0.001, 1e6), (1, 60)
    )

    @classmethod
    def from_attributes(cls, attributes: object) -> Self:
        """Parse the valid values; the others come from the cinematic preset or the defaults."""
        values = parse_authored_settings(attributes)
        return cls(**{**CINEMATIC_DEFAULTS, **values} if values.get("cinematic_mode") else values)


SETTINGS = get_declared_settings(ViewerConfig)


def parse_authored_settings(attributes: object) -> dict[str, Any]:
    """Return the settings to which a raw `viewer_config` gives a valid value."""
    raw = as_mapping(attributes)
    values = {
        key: SETTINGS[key].validate_value(value) for key, value in raw.items() if key in SETTINGS
    }
    return {
        key: value
        for key, value in values.items()
        if value is not None and not (key in NON_NEGATIVE_STORE_KEYS and value < 0)
    }


def list_ignored_settings(attributes: object) -> list[str]:
    """Return the settings to which a raw `viewer_config` gives a value that is not valid."""
    raw, valid = as_mapping(attributes), parse_authored_settings(attributes)
    return [key for key in SETTINGS if raw.get(key) is not None and key not in valid]


@lru_cache(maxsize=16)
def hex_to_linear(text: str) -> Vector:
    """Convert an sRGB hex colour such as `#ff8000` to linear RGB."""
    red, green, blue = srgb.srgb_to_linear(np.array([*bytes.fromhex(text[1:])]) / 255).tolist()
    return red, green, blue


def linear_to_hex(color: Vector) -> str:
    """Return the nearest 8-bit sRGB colour, such as `#ff8000`."""
    encoded = 255 * srgb.linear_to_srgb(np.clip(color, 0, 1))
    return "#" + encoded.round().astype("u1").tobytes().hex()
