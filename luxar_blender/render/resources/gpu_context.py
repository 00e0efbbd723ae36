"""The GPU state that all renderers of the process share."""

import atexit
from concurrent.futures import Future
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

from ..device.device_state import get_device_state

if TYPE_CHECKING:
    from ...core.geometry import Geometry, Mesh
    from .mesh_textures import UploadedImage
    from .uploads import GeometryUpload

DEFAULT_BUDGET_MIB = 4096
"""Leaves half of an 8 GB card to Blender and the desktop."""
MIN_BUDGET_MIB = 16


class GpuContext:
    """Owns the uploads, their memory budgets, mesh textures and decimated meshes."""

    def __init__(self) -> None:
        self.device = get_device_state()
        """Scratch arrays and constant textures."""
        self.budget_bytes = DEFAULT_BUDGET_MIB << 20
        """The GPU memory budget: the preference, or `--gpu-memory`."""
        self.idle_bytes = 1 << 30
        """The GPU memory budget for slices that are not being drawn, kept for repeated playback."""
        self.first_pass_bytes = 1 << 26
        """The same for slices uploaded only once so far. The driver fills recycled memory in about
        half the time of newly allocated memory."""
        self.upload_count = 0
        """How many textures of elements or colormaps have been uploaded."""
        self.uploads: dict[int, GeometryUpload] = {}
        """By geometry id, in LRU order. Each upload's finalizer removes its entry."""
        self.previously_uploaded: WeakSet[Geometry] = WeakSet()
        self.pending_release: list[GeometryUpload | None] = []
        """A geometry may be finalised on any thread, but only the drawing thread may free it."""
        self.uploaded_images: WeakValueDictionary[int, UploadedImage] = WeakValueDictionary()
        """By the id of the image that the value references. The slices of a mesh share an image."""
        self.decimated_meshes: WeakKeyDictionary[Mesh, dict[int, Future[Mesh | None]]] = (
            WeakKeyDictionary()
        )
        self.pending_decimations: set[Future[Mesh | None]] = set()

    @property
    def data_budget_bytes(self) -> int:
        """The share of the budget for uploaded data. The rest is for images and scratch arrays."""
        return self.budget_bytes // 2

    def release_all(self) -> None:
        """Drop the context's references to all GPU resources."""
        self.uploads.clear()
        self.pending_release.clear()
        self.device.scratch_arrays.clear()
        self.device.constants.clear()


_context = GpuContext()
# Freeing textures after Blender has shut down crashes, and the context may outlive its module.
atexit.register(_context.release_all)


def get_gpu_context() -> GpuContext:
    """Return the process's instance."""
    return _context
