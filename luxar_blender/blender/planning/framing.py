"""Resolves the initial camera of Luxar's viewer, in store coordinates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...core.camera_config import CameraConfig
from ...core.viewer_config import Vector
from ...render.inputs.frame import Matrix

type Array = NDArray[np.float64]

FILL_FRACTION = 0.75
"""The fraction of the image that the data covers in the default framing."""


@dataclass(frozen=True)
class FramingContext:
    """The scene information needed to resolve a camera."""

    box: Array
    """(2, 3): the scene's minimum and maximum displayed coordinates."""
    axis_names: Sequence[str]
    find_node_center: Callable[[str], Array | None]
    """Returns the centre of a `target_node`."""
    aspect: float
    """Image width divided by height."""


def resolve_camera(camera: CameraConfig, context: FramingContext) -> CameraConfig:
    """Return the camera with its position, target and up all filled in."""
    target = context.find_node_center(camera.target_node) if camera.target_node else None
    if target is None and camera.target is not None:
        target = np.array(camera.target)
    up = np.array(camera.up or (0.0, 1.0, 0.0))
    if camera.position is not None:
        position = np.array(camera.position)
        target = np.zeros(3) if target is None else target
        if camera.up is None and abs(_normalize(position - target, fallback=(0, 0, 1))[1]) > 0.999:
            up = np.array([1.0, 0.0, 0.0])  # as the viewer rolls a view from straight above
    else:
        target = context.box.mean(axis=0) if target is None else target
        axes = np.eye(3)
        if (view_axes := _compute_view_axes(camera.view_axis, up, context.axis_names)) is not None:
            axes, up = view_axes, view_axes[1]
        distance = _compute_fit_distance((context.box - target) @ axes.T, camera.fov, context)
        position = target + axes[2] * distance
    return replace(
        camera,
        position=_to_vector(position),
        target=_to_vector(target),
        up=_to_vector(up),
        target_node=None,
    )


def compute_pose_matrix(camera: CameraConfig) -> Matrix:
    """Return the camera-to-store matrix of a resolved camera."""
    back = _normalize(np.array(camera.position) - np.array(camera.target), fallback=(0, 0, 1))
    # The right axis is undefined when the view is parallel to `up`; the viewer tilts it slightly.
    config_up = np.array(camera.up)
    tilt = (0, 0, 1) if config_up[:2].any() else (1, 0, 0)
    tilted_right = _normalize(np.cross(config_up, tilt), (1, 0, 0))
    right = _normalize(np.cross(config_up, back), fallback=tilted_right)
    up = _normalize(np.cross(back, right), fallback=(0, 1, 0))
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([np.cross(up, back), up, back, np.array(camera.position)])
    return matrix


def get_target_distance(camera: CameraConfig) -> float:
    return float(np.linalg.norm(np.array(camera.position) - np.array(camera.target)))


def _compute_view_axes(view_axis: str | None, up: Array, names: Sequence[str]) -> Array | None:
    """Return right, up and back as rows, for a plane such as `xz`."""
    if view_axis is None:
        return None
    names = [name.lower() for name in names]
    horizontal_axis, vertical_axis = (
        names.index(letter) if letter in names else "xyz".index(letter) for letter in view_axis
    )
    if horizontal_axis == vertical_axis:
        return None
    sign = np.sign(up[vertical_axis] if abs(up[vertical_axis]) > 1e-6 else up[np.abs(up).argmax()])
    right, up = np.eye(3)[horizontal_axis], sign * np.eye(3)[vertical_axis]
    return np.array([right, up, np.cross(right, up)])


def _compute_fit_distance(box_from_target: Array, fov: float, context: FramingContext) -> float:
    depths = box_from_target[:, 2]
    half_extent = np.abs(box_from_target[:, :2]).max() or np.ptp(depths) / 2
    half_fov_tangent = FILL_FRACTION * math.tan(math.radians(fov / 2)) * min(1.0, context.aspect)
    return max(0.0, depths.max()) + half_extent / half_fov_tangent


def _normalize(vector: NDArray[np.floating], fallback: Array | Vector) -> Array:
    length = np.linalg.norm(vector)
    return vector / length if length else np.array(fallback, "f8")


def _to_vector(values: Array) -> Vector:
    x, y, z = values.tolist()
    return x, y, z
