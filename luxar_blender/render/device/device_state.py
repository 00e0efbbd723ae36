"""The part of `GpuContext` that the packages below `resources` need. It imports no `gpu`."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


class DeviceState:
    """Owns the scratch arrays, the staging buffer and the constant textures and buffers."""

    def __init__(self) -> None:
        self.scratch_arrays: dict[str, Any] = {}
        """Textures by name, shared by all rasterizers."""
        self.staging_buffer: NDArray[np.uint8] | None = None
        self.constants: dict[object, Any] = {}
        """The results of the `cache_on_device` functions."""
        self.is_context_shared = False
        """Whether Blender's compositor has used the background context."""
        self.working_path: str | None = None
        """The fastest render path that passed the self-test; None until that has run."""
        self.cache_directory: Path | None = None
        """Where the self-test stores its result; None for the user's cache directory."""


_state = DeviceState()


def get_device_state() -> DeviceState:
    """Return `get_gpu_context().device`."""
    return _state


def cache_on_device[*Arguments, T](create: Callable[[*Arguments], T]) -> Callable[[*Arguments], T]:
    """Like `functools.cache`, for GPU resources, which `GpuContext.release_all` then frees."""

    @wraps(create)
    def get_constant(*arguments: *Arguments) -> T:
        if (key := (create, arguments)) not in _state.constants:
            _state.constants[key] = create(*arguments)
        return _state.constants[key]

    return get_constant
