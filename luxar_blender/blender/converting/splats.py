"""Converts splats to Blender 5.3's native attributes: scale, rotation, colour and opacity."""

import math
from typing import Any

import bpy
import numpy as np
from numpy.typing import NDArray

from ...core import srgb
from ...core.geometry import Splats
from ...core.style import ACCUMULATING_MODES, Style
from ...store.analysis.shading import compute_element_colors, get_cholesky_matrices, take_rows

type Array = NDArray[np.float64]

_SH_C0 = 0.5 / math.sqrt(math.pi)
"""The constant spherical harmonic. An sRGB colour is 0.5 plus this times its coefficient."""


def has_native_splats() -> bool:
    return "type" in bpy.types.PointCloud.bl_rna.properties


def build_splat_attributes(
    splats: Splats, style: Style, linear: Array, unit_scale: float, alpha: NDArray[Any]
) -> dict[str, NDArray[Any]]:
    rows = np.arange(len(splats.positions))  # the `count` of a deferred slice is an upper bound
    factors = linear @ get_cholesky_matrices(splats, rows)
    variances, axes = np.linalg.eigh(factors @ factors.mT)
    axes[:, :, 0] *= np.sign(np.linalg.det(axes))[:, None]
    sizes = np.sqrt(variances.clip(0))
    radii = np.cbrt(sizes.prod(axis=1))
    attributes = {"scale": sizes, "rotation": _to_quaternions(axes), "radius": radii}
    if has_native_splats():
        peaks = take_rows(splats.amplitudes, rows) * alpha * style.display_gain * style.opacity
        if style.blending_mode in ACCUMULATING_MODES:
            peaks = peaks * math.sqrt(math.tau) * radii / unit_scale  # the integral along a ray
        encoded = srgb.linear_to_srgb(compute_element_colors(splats, style, rows))
        attributes["radiance:base"] = np.column_stack([(encoded - 0.5) / _SH_C0, peaks.clip(0, 1)])
    return attributes


def _to_quaternions(rotations: Array) -> Array:
    """Return w, x, y, z of (N, 3, 3) rotations."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotations.transpose(1, 2, 0)
    # Four times the quaternion's outer product with itself. Its longest row is the most precise.
    outer = np.array(
        [
            [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
            [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
            [xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy],
            [yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz],
        ]
    )
    best = outer[outer.diagonal().argmax(axis=1), :, np.arange(len(rotations))]
    return best / np.linalg.norm(best, axis=1, keepdims=True)
