"""Deduplicates meshes by content, so that unchanged geometry is uploaded only once."""

import hashlib
from typing import Any
from weakref import WeakValueDictionary

from numpy.typing import NDArray

from ...core.geometry import Mesh, Surface

_meshes: WeakValueDictionary[bytes, Mesh] = WeakValueDictionary()


def get_shared_mesh(surface: Surface = Mesh.surface, **arrays: NDArray[Any]) -> Mesh:
    """Return the mesh that has these contiguous arrays as its fields."""
    digest = hashlib.sha256(repr(surface).encode())
    for array in arrays.values():
        digest.update(array)
    return _meshes.setdefault(digest.digest(), Mesh(surface=surface, **arrays))  # type: ignore[arg-type]
