"""Reads multilayer EXR files saved by Cycles."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import OpenEXR
from numpy.typing import NDArray

from ...core.filesystem import extend_path
from ...errors import LuxarError

REQUIRED_PASSES = ("Combined", "Position", "Normal", "Object Index")
ALBEDO_PASSES = ("Denoising Albedo", "Denoising Specular Albedo")
_OPTIONAL_PASSES = ("Vector", *ALBEDO_PASSES)

_LEGACY_PASS_NAMES = {"IndexOB": "Object Index"}
_CHANNEL_INDICES = {"R": 0, "G": 1, "B": 2, "A": 3, "X": 0, "Y": 1, "Z": 2, "W": 3}

type PassImages = dict[str, NDArray[np.float32]]


class MultilayerExrFile:
    """One frame of one view layer. The constructor reads only the header."""

    def __init__(self, path: Path, layer: str | None = None) -> None:
        self.path = path
        parts = self._read_parts(header_only=True)
        layers: dict[str, dict[str, dict[int, str]]] = defaultdict(lambda: defaultdict(dict))
        for channel in (entry for part in parts for entry in part.header["channels"]):
            if match := re.fullmatch(r"(.+)\.([^.]+)\.([RGBAXYZW])", channel.name):
                pass_name = _LEGACY_PASS_NAMES.get(match[2], match[2])
                layers[match[1]][pass_name][_CHANNEL_INDICES[match[3]]] = channel.name
        self.layer = self._select_layer(list(layers), layer)
        self._channels = dict(layers[self.layer])
        """EXR channel names, by pass name and component index."""
        self.require_passes(*REQUIRED_PASSES)

        header = parts[0].header
        (left, top), (right, bottom) = header["dataWindow"]
        self.size = (int(right - left + 1), int(bottom - top + 1))
        self.scene, self.camera = str(header.get("Scene", "")), str(header.get("Camera", ""))
        self.is_single_sample = header.get(f"cycles.{self.layer}.samples") == "1"
        # Blender's metadata can be turned off.
        metadata_match = re.search(r"(-?\d+)$", str(header.get("Frame", "")))
        frame_match = metadata_match or re.search(r"(\d+)\D*$", path.stem)
        self.frame = int(frame_match[1]) if frame_match else None

    def require_passes(self, *names: str, alternative_hint: str = "") -> None:
        if missing := [name for name in names if name not in self._channels]:
            raise LuxarError(
                f"{self.path}: no {' pass, no '.join(missing)} pass: render again after "
                f"Enable Denoising Passes in the Render properties{alternative_hint}"
            )

    def read(self) -> PassImages:
        """Return the denoiser's passes, bottom row first, padded with 1 to four channels."""
        parts = self._read_parts(separate_channels=True)
        planes = {name: plane.pixels for part in parts for name, plane in part.channels.items()}
        passes = {}
        for name in filter(self._channels.__contains__, (*REQUIRED_PASSES, *_OPTIONAL_PASSES)):
            image = passes[name] = np.ones((*self.size[::-1], 4), "f4")
            for channel_index, channel in self._channels[name].items():
                # OpenEXR omits the parts that it cannot read.
                if channel not in planes or planes[channel].shape != image.shape[:2]:
                    raise LuxarError(f"{self.path}: the {name} pass is damaged or cut short")
                image[::-1, :, channel_index] = planes[channel]
        return passes

    def _read_parts(self, **options: bool) -> list[Any]:
        with extend_path(self.path).open("rb") as stream:
            try:
                return OpenEXR.File(stream, **options).parts
            except RuntimeError as error:
                raise LuxarError(f"{self.path}: not a readable EXR file") from error

    def _select_layer(self, names: list[str], requested: str | None) -> str:
        # The compositor's result is saved as one more layer, which has no passes.
        names = [name for name in names if name != "Composite"] or names
        if not names:
            raise LuxarError(
                f"{self.path}: not a multilayer EXR, so it has no "
                f"{', '.join(REQUIRED_PASSES[1:])} passes"
            )
        if requested in names or (requested is None and len(names) == 1):
            return requested or names[0]
        raise LuxarError(
            f"{self.path}: choose one of its view layers with --layer: {', '.join(names)}"
        )
