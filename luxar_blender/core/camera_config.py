"""The `camera` block of Luxar's `viewer_config`."""

from dataclasses import dataclass
from typing import Self

from .attributes import as_mapping, is_number
from .viewer_config import Vector, parse_authored_settings

FOV_PRESETS = {
    "28mm Wide": 75.0,
    "35mm": 63.0,
    "50mm Normal": 47.0,
    "85mm Portrait": 29.0,
    "135mm Tele": 18.0,
}


@dataclass(frozen=True, kw_only=True)
class CameraConfig:
    """The initial camera, in the store's coordinates."""

    position: Vector | None = None
    """None selects the default framing."""
    target: Vector | None = None
    target_node: str | None = None
    """A node whose centre replaces `target`."""
    up: Vector | None = None
    """None falls back to `view_axis`, then to +Y."""
    view_axis: str | None = None
    fov: float = 47.0
    """Vertical, in degrees; presets are already applied."""
    near: float = 0.1
    far: float = 1000.0
    zoom: float = 1.0

    @classmethod
    def from_attributes(cls, attributes: object) -> Self:
        """Read the camera of a raw `viewer_config`."""
        cinematic = parse_authored_settings(attributes).get("cinematic_mode")
        defaults = cls(fov=FOV_PRESETS["35mm"]) if cinematic else cls()
        return defaults.with_overrides(as_mapping(attributes).get("camera"))

    def with_overrides(self, block: object) -> Self:
        """Return a copy with the valid values of a raw `camera` block, such as a waypoint's."""
        raw, values = as_mapping(block), dict(vars(self))
        for key in ("position", "target", "up"):
            match raw.get(key):
                case [x, y, z] if all(map(is_number, (x, y, z))):
                    if key != "up" or x or y or z:
                        values[key] = (float(x), float(y), float(z))
        for key in ("near", "far", "zoom"):
            if is_number(raw.get(key)) and raw[key] > 0:
                values[key] = float(raw[key])
        if values["far"] <= values["near"]:
            values["near"], values["far"] = self.near, self.far
        if isinstance(raw.get("target_node"), str):
            values["target_node"] = raw["target_node"]
        elif "target" in raw:
            values["target_node"] = None
        if raw.get("view_axis") in ("xy", "xz", "yz"):
            values["view_axis"] = raw["view_axis"]
        values["fov"] = FOV_PRESETS.get(str(raw.get("fov_preset")), self.fov)
        if is_number(raw.get("fov")) and 10 <= raw["fov"] <= 170:
            # The viewer snaps an angle within 0.5 degrees of its default to the default.
            values["fov"] = 47.0 if abs(raw["fov"] - 47) <= 0.5 else float(raw["fov"])
        return type(self)(**values)
