"""Writes binary PLY files for Blender's Import PLY node, where each column is an attribute."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_INDEX_HEADERS = {
    2: "element edge {}\nproperty int vertex1\nproperty int vertex2\n",
    3: "element face {}\nproperty list int int vertex_indices\n",
}


def write_ply(
    path: Path, columns: Mapping[str, NDArray[Any]], indices: NDArray[Any] | None
) -> None:
    """Write vertices with float `columns`, and (N, 2) edges or (N, 3) triangles if given."""
    vertices = np.stack([*columns.values()], axis=1, dtype="<f4")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(vertices)}\n"
    header += "".join(f"property float {name}\n" for name in columns)
    if indices is not None:
        header += _INDEX_HEADERS[indices.shape[1]].format(len(indices))
    with path.open("wb") as file:
        file.write(f"{header}end_header\n".encode())
        vertices.tofile(file)
        if indices is not None:
            rows = np.insert(indices, 0, 3, axis=1) if indices.shape[1] == 3 else indices
            rows.astype("<i4").tofile(file)
