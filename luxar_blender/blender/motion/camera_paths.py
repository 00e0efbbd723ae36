"""Camera trajectories and easing between two poses, in store coordinates."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from mathutils import Quaternion, Vector
from numpy.typing import NDArray

from ...core.attributes import Attributes
from ...core.camera_config import CameraConfig

type Array = NDArray[np.float64]
type CameraPath = Callable[[float], CameraPose]
"""Maps a path parameter from 0 to 1 to a pose."""

MIN_LENGTH = 1e-30
CRUISE_RAMP_FRACTION = 0.2
"""The fraction of the "cruise" easing spent accelerating, and again decelerating."""


class CameraPose(NamedTuple):
    position: Array
    target: Array
    up: Array
    fov: float
    zoom: float

    @classmethod
    def from_camera(cls, camera: CameraConfig) -> Self:
        """Return the pose of a resolved camera."""
        position, target, up = map(np.array, (camera.position, camera.target, camera.up))
        return cls(position, target, up, camera.fov, camera.zoom)

    def to_camera(self) -> CameraConfig:
        position, target, up = (tuple(vector.tolist()) for vector in self[:3])
        return CameraConfig(position=position, target=target, up=up, fov=self.fov, zoom=self.zoom)

    @property
    def offset(self) -> Array:
        return self.position - self.target

    @property
    def view_height(self) -> float:
        """The height of the view frustum at the target."""
        return 2 * _get_length(self.offset) * math.tan(math.radians(self.fov / 2))


def _ease_cruise(t: float) -> float:
    if t > 0.5:
        return 1 - _ease_cruise(1 - t)
    ramp = min(t / CRUISE_RAMP_FRACTION, 1)
    distance = CRUISE_RAMP_FRACTION * ramp**3 * (1 - ramp / 2) + max(t - CRUISE_RAMP_FRACTION, 0)
    return distance / (1 - CRUISE_RAMP_FRACTION)


def _smoothstep(t: float) -> float:
    t = min(max(t, 0), 1)
    return t * t * (3 - 2 * t)


EASINGS: dict[str, Callable[[float], float]] = {
    "ease-in-out": _smoothstep,
    "linear": lambda t: t,
    "smooth": lambda t: t**3 * (10 - 15 * t + 6 * t * t),
    "cruise": _ease_cruise,
}


class CameraFlight:
    """A flight to a waypoint along one or more path segments, each eased separately."""

    def __init__(self, segments: list[CameraPath], waypoint: Attributes) -> None:
        self._segments = segments
        self._ease = EASINGS.get(waypoint.get_string("easing", ""), _smoothstep)
        lengths = np.array([_compute_perceived_length(segment) + 1e-9 for segment in segments])
        self._segment_bounds = np.array([0, *lengths.cumsum()]) / lengths.sum()
        milliseconds = waypoint.get_float("duration_ms", 1500)
        if (speed := waypoint.get_float("speed", 0)) > 0:
            shortest, longest = waypoint.get_interval("duration_range_ms") or (1500, 8000)
            milliseconds = min(max(1000 * float(lengths.sum()) / speed, shortest), longest)
        self.seconds = max(milliseconds / 1000, 0)

    def evaluate_pose(self, fraction: float) -> CameraPose:
        """Return the pose at `fraction` of the flight's duration."""
        bounds = self._segment_bounds
        segment_position = float(np.interp(fraction, bounds, range(len(bounds))))
        index = min(int(segment_position), len(self._segments) - 1)
        return self._segments[index](self._ease(segment_position - index))


def build_camera_path(
    kind: str, a: CameraPose, b: CameraPose, options: Attributes, centre: Array
) -> CameraPath:
    """Return one of Luxar's trajectories. `centre` is that of the scene."""
    travel = _get_length(b.target - a.target)
    match kind:
        case "arc":
            lift = options.get_float("lift", 0.5) * travel
            return lambda t: _dolly_out(_interpolate_orbit(a, b, t), lift * math.sin(math.pi * t))
        case "zoom-pan" if travel > 1e-6 * a.view_height:
            rho = min(max(options.get_float("rho", math.sqrt(2)), 0.01), 100)
            return _build_zoom_pan_path(a, b, rho)
        case "straight":
            return lambda t: _interpolate_straight(a, b, t)
        case "swing":
            pivot = options.require_floats("pivot", 3) if "pivot" in options else centre
            return lambda t: _interpolate_orbit(a, b, t)._replace(
                position=pivot + _slerp(a.position - pivot, b.position - pivot, t),
                target=pivot + _slerp(a.target - pivot, b.target - pivot, t),
            )
        case "fly-through" if (a.position != b.position).any():
            look_ahead_fraction = max(options.get_float("look_ahead", 0.2), 0.001)
            look_ahead = look_ahead_fraction * (b.position - a.position)
            turn_fraction = min(max(options.get_float("turn", 0.3), 1e-6), 0.5)
            return lambda t: _interpolate_fly_through(a, b, t, look_ahead, turn_fraction)
    return lambda t: _interpolate_orbit(a, b, t)


def _interpolate_orbit(a: CameraPose, b: CameraPose, t: float) -> CameraPose:
    target = _lerp(a.target, b.target, t)
    position = target + _slerp(a.offset, b.offset, t)
    zoom = a.zoom * (b.zoom / a.zoom) ** t
    return CameraPose(position, target, _slerp(a.up, b.up, t), a.fov + (b.fov - a.fov) * t, zoom)


def _interpolate_straight(a: CameraPose, b: CameraPose, t: float) -> CameraPose:
    return _interpolate_orbit(a, b, t)._replace(position=_lerp(a.position, b.position, t))


def _interpolate_fly_through(
    a: CameraPose, b: CameraPose, t: float, look_ahead: Array, turn_fraction: float
) -> CameraPose:
    pose = _interpolate_straight(a, b, t)
    target = _lerp(a.target, pose.position + look_ahead, _smoothstep(t / turn_fraction))
    return pose._replace(target=_lerp(b.target, target, _smoothstep((1 - t) / turn_fraction)))


def _dolly_out(pose: CameraPose, distance: float) -> CameraPose:
    return pose._replace(position=pose.position + pose.offset * distance / _get_length(pose.offset))


def _build_zoom_pan_path(a: CameraPose, b: CameraPose, rho: float) -> CameraPath:
    """Van Wijk and Nuij, "Smooth and efficient zooming and panning" (2003)."""
    travel = rho**2 * _get_length(b.target - a.target)
    height_change = b.view_height**2 - a.view_height**2
    first = -math.asinh((height_change + travel**2) / (2 * a.view_height * travel))
    last = -math.asinh((height_change - travel**2) / (2 * b.view_height * travel))

    def evaluate_pose(t: float) -> CameraPose:
        r = first + (last - first) * t
        along = a.view_height / travel * math.sinh(r - first) / math.cosh(r)
        pose, target = _interpolate_orbit(a, b, t), _lerp(a.target, b.target, along)
        height = a.view_height * math.cosh(first) / math.cosh(r)
        position = target + pose.offset * height / pose.view_height
        return pose._replace(position=position, target=target)

    return evaluate_pose


def _compute_perceived_length(camera_path: CameraPath) -> float:
    """Combine pan (in view heights), zoom (logarithmic) and rotation (in radians)."""
    total = 0.0
    for a, b in pairwise(map(camera_path, np.linspace(0, 1, 17).tolist())):
        pan = 2 * _get_length(b.target - a.target) / (a.view_height + b.view_height)
        zoom = math.log(_get_length(b.offset) / b.zoom / (_get_length(a.offset) / a.zoom))
        angle = math.atan2(np.linalg.norm(np.cross(a.offset, b.offset)), a.offset @ b.offset)
        total += math.sqrt(2 * pan**2 + zoom**2 / 2 + angle**2)
    return total


def _slerp(a: Array, b: Array, t: float) -> Array:
    """Interpolate direction along a great circle, and length geometrically."""
    start, end = _get_length(a), _get_length(b)
    if min(start, end) <= MIN_LENGTH or t in (0, 1):
        return _lerp(a, b, t)
    direction = Vector(a / start)
    rotation = Quaternion().slerp(direction.rotation_difference(b / end), t)
    return np.array(rotation @ direction, "f8") * start * (end / start) ** t


def _lerp(a: Array, b: Array, t: float) -> Array:
    return a + (b - a) * t


def _get_length(vector: Array) -> float:
    return max(float(np.linalg.norm(vector)), MIN_LENGTH)
