"""A store's waypoints: camera poses associated with ranges of the hidden dimensions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ...core.attributes import Attributes
from ...core.viewer_config import parse_authored_settings
from ...store.model.dimensions import Slice
from ...store.model.overlays import SliceCondition, matches_condition, read_condition
from ...store.model.source import SceneSource


@dataclass(frozen=True, eq=False)
class Waypoint:
    condition: SliceCondition
    attributes: Attributes

    @property
    def camera(self) -> object:
        """The raw block, for `CameraConfig.updated`."""
        return self.attributes.values.get("camera")

    @property
    def settings(self) -> dict[str, Any]:
        return parse_authored_settings(self.attributes.values.get("rendering"))


class Waypoints:
    def __init__(self, store: SceneSource) -> None:
        self._store = store
        self._waypoints = [*self._read_waypoints()]

    def _read_waypoints(self) -> Iterator[Waypoint]:
        store = self._store
        entries = store.viewer_config.get("waypoints")
        for raw in entries if isinstance(entries, list) else ():
            if isinstance(raw, dict) and isinstance(raw.get("when"), dict):
                attributes = Attributes(raw, f"{store.location}: waypoint")
                condition = read_condition(attributes.get_child("when"))
                if any(dimension.name in condition for dimension in store.dimensions):
                    yield Waypoint(condition, attributes)

    @property
    def dimensions(self) -> set[str]:
        """The names of the dimensions in the waypoints' conditions."""
        return {name for waypoint in self._waypoints for name in waypoint.condition}

    @property
    def setting_keys(self) -> list[str]:
        """The settings that any waypoint overrides."""
        return [*dict.fromkeys(key for waypoint in self._waypoints for key in waypoint.settings)]

    def find_matching(self, data_slice: Slice) -> Waypoint | None:
        """Return the first waypoint whose condition matches `data_slice`."""
        dimensions = self._store.dimensions
        for waypoint in self._waypoints:
            if matches_condition(waypoint.condition, dimensions, data_slice):
                return waypoint
        return None

    def iter_following(self, data_slice: Slice) -> Iterator[tuple[Slice, Waypoint]]:
        """Yield the other waypoints, each with a slice: the later ones, then the earlier ones."""
        initial = self.find_matching(data_slice)
        index = self._waypoints.index(initial) if initial else 0
        for waypoint in (*self._waypoints[index:], *self._waypoints[:index]):
            candidates = [
                self._compute_slice_in_range(waypoint, data_slice, t) for t in (0.5, 0, 1)
            ]
            matches = (entry for entry in candidates if self.find_matching(entry) is waypoint)
            match = next(matches, None)
            if match and waypoint is not initial:
                yield (data_slice := match), waypoint

    def _compute_slice_in_range(
        self, waypoint: Waypoint, data_slice: Slice, fraction: float
    ) -> Slice:
        position = list(data_slice.position)
        for column in data_slice.hidden:
            dimension = self._store.dimensions[column]
            if bounds := waypoint.condition.get(dimension.name):
                value = bounds[0] * (1 - fraction) + bounds[1] * fraction
                position[column] = dimension.snap_position(value)
        return replace(data_slice, position=tuple(position))
