"""The scene source of captures and point clouds."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.filesystem import extend_path
from ...core.geometry import Geometry, Points, Splats
from ...core.thread_pools import ReadProgress
from ...errors import StoreError
from ..in_memory import InMemorySource
from ..model.bounds import transform_points
from ..model.dimensions import Dimension
from ..model.nodes import RenderAttributes, SceneNode
from ..model.source import Element, Query
from . import framing

PLY_TO_SCENE = np.diag([1.0, -1.0, -1.0, 1.0])
"""From the axes of 3DGS training, right, down and forward, to right, up and back."""


class CapturePart(NamedTuple):
    """The contents of one leaf."""

    geometry: Splats | Points
    transform: NDArray[np.float64] = PLY_TO_SCENE


type PartReader = Callable[[Path, list[str]], Sequence[CapturePart]]
"""Reads a file and appends warnings. Its error messages omit the path."""


class CaptureSource(InMemorySource):
    """One leaf for each part of a file. A leaf's bounds are those of its subject."""

    def __init__(self, path: Path, read_parts: PartReader, name: str | None = None) -> None:
        super().__init__(path)
        self.name = self.root.name = name or self.name
        try:
            with np.errstate(all="ignore"):
                parts = read_parts(extend_path(path), self.warnings)
        except StoreError as error:
            raise StoreError(f"{self.location}: {error}") from None
        except OSError as error:
            raise StoreError(f"{self.location}: cannot read: {error.strerror or error}") from None
        except MemoryError:
            raise StoreError(f"{self.location}: not enough memory to read it") from None
        self.check_unchanged()
        self.set_dimensions(tuple(Dimension(name=axis) for axis in "xyz"))
        self._geometries: dict[SceneNode, Splats | Points] = {}
        largest_count, samples = max(part.geometry.count for part in parts), []
        for index, part in enumerate(parts):
            sample = framing.sample_positions(part.geometry)
            self._add_part(part, f" {index + 1}" * (len(parts) > 1), sample)
            if part.geometry.count * len(parts) >= largest_count:
                samples.append(transform_points(sample, part.transform))
        assert self.root.bounds is not None
        ranges = zip("xyz", map(tuple, self.root.bounds.T.tolist()), strict=True)
        self.set_dimensions(tuple(Dimension(name=axis, range=ends) for axis, ends in ranges))
        up_axis = 1 if isinstance(parts[0].geometry, Splats) else 2
        camera = framing.build_camera_attributes(np.concatenate(samples), up_axis)
        # The colours are a photograph's, and already fit the display.
        self.viewer_config = {"tone_mapping": "None", "camera": camera}

    def _add_part(self, part: CapturePart, name_suffix: str, sample: framing.Positions) -> None:
        geometry = part.geometry
        is_capture, has_scalars = isinstance(geometry, Splats), geometry.scalars is not None
        scalar_range = geometry.get_range("scalars") if has_scalars else None
        leaf = self.add_leaf(
            ("splats" if is_capture else "points") + name_suffix,
            "gsplats" if is_capture else "points",
            bounds=framing.compute_subject_box(sample),
            element_count=geometry.count,
            transform=part.transform,
            look=RenderAttributes(
                blending_mode="normal", colormap="viridis" if has_scalars else None
            ),
            supports_colormap=is_capture or has_scalars,
            data_range=(0.0, 1.0) if is_capture else scalar_range,
        )
        self._geometries[leaf] = geometry

    def read_geometry(self, query: Query, progress: ReadProgress) -> Geometry:
        if query.displayed != self.initial_slice.displayed:
            raise StoreError(f"{self.location}: can only be displayed with the axes x, y, z")
        return self._geometries[query.leaf]

    def read_element(self, leaf: SceneNode, row: int) -> Element:
        geometry = self._geometries[leaf]
        rows = geometry.rows if geometry.dropped_count else None
        index = row if rows is None else rows.searchsorted(row)
        geometry, indices = geometry.gather(np.array([index]))
        if isinstance(geometry, Splats):
            values = {"amplitude": geometry.amplitudes[indices].item()}
        else:
            values = {} if geometry.scalars is None else {"scalar": geometry.scalars[index].item()}
        return Element(
            coordinates=tuple(geometry.positions[indices[0]].tolist()),
            values=values,
            color=tuple(geometry.colors.take(indices[0], axis=0, mode="clip").tolist()),
            label="",
            key="",
            class_name="",
        )
