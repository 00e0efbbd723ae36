"""Mesh decimation for drafts, computed on a worker thread and cached."""

import math
from concurrent.futures import wait
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...core.geometry import Floats, Indices, Mesh
from ...core.thread_pools import get_thread_pool
from ..inputs.frame import DrawItem, View
from ..resources.gpu_context import get_gpu_context

_MIN_TRIANGLES = 20_000
_CELL_PIXELS = 4
_LEVELS_PER_OCTAVE = 2
_GRID_BITS = 20
_WAIT_TIMEOUT_SECONDS = 0.05


def wait_for_pending() -> bool:
    """Wait briefly for pending decimation, which drawing would otherwise starve of the GIL.

    Return whether any was pending.
    """
    pending = get_gpu_context().pending_decimations.copy()
    wait(pending, _WAIT_TIMEOUT_SECONDS)
    return bool(pending)


def get_decimated_mesh(item: DrawItem, view: View) -> Mesh | None:
    """Return the item's mesh decimated for `view`, or None if no such level is ready."""
    mesh = item.geometry
    # Merging across a texture's seams would smear it.
    if not isinstance(mesh, Mesh) or mesh.texture or item.role != "data":
        return None
    if (
        mesh.count < _MIN_TRIANGLES
        or not 0 < (cell_size := _compute_cell_size(item, view)) < math.inf
    ):
        return None
    context = get_gpu_context()
    if (levels := context.decimated_meshes.get(mesh)) is None:
        # Wait for a second use: in playback a mesh lasts one frame.
        context.decimated_meshes[mesh] = {}
        return None
    requested_level = round(_LEVELS_PER_OCTAVE * math.log2(cell_size))
    if requested_level not in levels and all(future.done() for future in levels.values()):
        levels[requested_level] = get_thread_pool("decimation", 1).submit(
            decimate_mesh, mesh, 2 ** (requested_level / _LEVELS_PER_OCTAVE)
        )
        context.pending_decimations.add(levels[requested_level])
        levels[requested_level].add_done_callback(context.pending_decimations.discard)
    ready_levels = [
        level for level, future in levels.items() if level <= requested_level + 1 and future.done()
    ]
    return (
        levels[min(ready_levels, key=lambda level: abs(level - requested_level))].result()
        if ready_levels
        else None
    )


def _compute_cell_size(item: DrawItem, view: View) -> float:
    """Return the length of `_CELL_PIXELS` pixels at the mesh's centre, in local units."""
    to_view = view.world_to_view @ item.matrix
    depth = 1.0 if view.is_orthographic else -to_view[2] @ (*item.geometry.bounds.mean(axis=0), 1)
    zoom = np.linalg.norm(to_view[:3, :3], 2) * view.projection[1, 1] * view.size[1] / 2
    return float(_CELL_PIXELS * depth / zoom)


def decimate_mesh(mesh: Mesh, cell_size: float) -> Mesh | None:
    """Cluster vertices on a grid (Rossignac and Borrel, 1993); None if it removes few triangles.

    Vertices with different normal directions are not merged, which preserves thin structures.
    """
    _, welded = np.unique(_compute_cell_indices(mesh, 0), return_inverse=True)
    normals, corners = _compute_face_normals(mesh.positions, mesh.faces), welded[mesh.faces].ravel()
    sums = [np.bincount(corners, component.repeat(3), len(welded)) for component in normals.T]
    facing = np.argmax([*sums, *np.negative(sums)], axis=0)[welded]
    keys = _compute_cell_indices(mesh, cell_size) << 3 | facing
    _, first, merged, sizes = np.unique(keys, True, True, True)

    faces = merged.astype(np.uint32)[mesh.faces]
    is_nondegenerate = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    if not 0 < is_nondegenerate.mean() < 0.7:
        return None
    means = [np.bincount(merged, column) / sizes for column in mesh.positions.T]
    faces, positions = faces[is_nondegenerate], np.column_stack(means).astype("f4")
    flipped = np.vecdot(_compute_face_normals(positions, faces), normals[is_nondegenerate]) < 0
    faces[flipped] = faces[flipped, ::-1]
    attributes = {
        name: values[first]
        for name in ("colors", "scalars", "normals")
        if (values := getattr(mesh, name)) is not None and len(values) > 1
    }
    return replace(mesh, positions=positions, faces=faces, uvs=None, rows=None, **attributes)


def _compute_face_normals(positions: Floats, faces: Indices) -> Floats:
    a, b, c = positions[faces.T]
    return np.cross(b - a, c - a)


def _compute_cell_indices(mesh: Mesh, cell_size: float) -> NDArray[np.int64]:
    """Return each vertex's cell index. `cell_size` is raised if needed to fit `_GRID_BITS`."""
    low, high = mesh.bounds
    cell_size = max(cell_size, (high - low).max() / ((1 << _GRID_BITS) - 2), 1e-30)
    x, y, z = ((mesh.positions - low) / cell_size).astype(np.int64).T
    return (x << _GRID_BITS | y) << _GRID_BITS | z
