"""Draw items, views and frames: the renderer's input. Importing this needs no GPU."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.geometry import Geometry
from ...core.style import Style

type Matrix = NDArray[np.float64]
"""4 x 4, acting on column vectors."""
type RasterPath = Literal["auto", "tiles", "sprites"]
type Region = tuple[int, int, int, int]
"""x, y, width and height in pixels, from the bottom left."""

MAX_CUTTERS = 8
MAX_BLENDED_CHANNELS = 6
"""Volume channels that are blended along a ray. Each takes two of a shader's 16 samplers."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Cutter:
    """A shape that removes data: the half space z > 0, the cube ±1 or the unit sphere."""

    shape: Literal["plane", "box", "sphere"]
    matrix: Matrix
    """Local-to-world transform."""
    keep_inside: bool = False


@dataclass(frozen=True, kw_only=True)
class PartitionInfo:
    """A part of a partition. Parts with equal `group_key` are sorted as one node."""

    group_key: object
    splits: tuple[tuple[int, float, bool], ...] = ()
    """BSP path from the root: displayed axis, split position, and whether the part is above it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class DrawItem:
    """A geometry with a style and a transform. Reuse the instance while it is unchanged."""

    geometry: Geometry
    style: Style = field(default_factory=Style)
    matrix: Matrix = field(default_factory=lambda: np.eye(4))
    """Local-to-world transform."""
    unit: float = 1.0
    """World length of one store unit: the root's scale. Radii, widths and ray integrals use it."""
    extent: float = 0.0
    """Diagonal of the store's bounds in store units, which sets the near fade; 0 disables it."""
    role: Literal["data", "solid", "holdout"] = "data"
    """Solids and holdouts are opaque meshes that always occlude data; holdouts are invisible."""
    coverage: float = 1.0
    """The fraction of the data behind a holdout that each of its surfaces hides."""
    covers_once: bool = False
    """Whether consecutive surfaces of a holdout count as one, as within a drawn stroke."""
    cutters: tuple[Cutter, ...] = ()
    """A frame has at most `MAX_CUTTERS` distinct cutters."""
    partition: PartitionInfo | None = None
    load_order: int = 0
    """Tie-breaker after mode, rank and depth: lower values are drawn first."""
    identity_token: object = field(default_factory=object, init=False, repr=False)
    """Shared only with the copies that `with_style` returns."""

    def with_style(self, style: Style) -> "DrawItem":
        """Return a copy with `style`, which is much cheaper to render than a new item."""
        if style is self.style:
            return self
        clone = object.__new__(DrawItem)
        vars(clone).update(vars(self), style=style)
        return clone


def have_same_identities(first: Sequence[DrawItem], second: Sequence[DrawItem]) -> bool:
    """Return whether two item lists differ only in their styles."""
    return [item.identity_token for item in first] == [item.identity_token for item in second]


@dataclass(frozen=True, eq=False, kw_only=True)
class View:
    """A camera that looks along its -Z axis, and its image size."""

    world_to_view: Matrix
    projection: Matrix
    """OpenGL convention: perspective or orthographic, optionally shifted; sets the clip planes."""
    size: tuple[int, int]
    region: Region | None = None
    """The render region; None for the full image."""
    pixel_ratio: float | None = None
    """Scales the minimum element sizes; None for max(1, height / 1080)."""

    @property
    def window(self) -> Region:
        """The pixels that are drawn."""
        return self.region or (0, 0, *self.size)

    @property
    def effective_pixel_ratio(self) -> float:
        """`pixel_ratio`, or its default."""
        return self.pixel_ratio or max(1.0, self.size[1] / 1080)

    @property
    def is_orthographic(self) -> bool:
        return bool(self.projection[3, 2] == 0)


def get_clip_distances(view: View) -> tuple[float, float]:
    """Return the distances of a view's near and far planes."""
    a, b = view.projection[2, 2:].tolist()
    if view.is_orthographic:
        return (b + 1) / a, (b - 1) / a
    # In 32 bits, a far plane ten million times as distant as the near one lies at infinity.
    return b / (a - 1), b / (a + 1) if a < -1 else np.inf


@dataclass(frozen=True, kw_only=True)
class HoldoutPeeling:
    """Translucent holdouts occlude from where their combined coverage reaches `min_coverage`."""

    min_coverage: float
    layer_count: int
    """The number of surfaces that are examined in each pixel."""


class SolidItems(NamedTuple):
    """The solids of each kind, with the other occluders as holdouts; empty if there are none."""

    shaded: tuple[DrawItem, ...]
    emissive: tuple[DrawItem, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Frame:
    """One sample of the scene: items, view and draw options."""

    items: tuple[DrawItem, ...]
    """In creation order. Passing the same tuple again skips per-item processing."""
    view: View
    path: RasterPath = "auto"
    exact_order: bool = False
    """Interleave the elements of translucent nodes by depth, which the viewer does not."""
    edge_offset: tuple[float, float] = (0.0, 0.0)
    """Subpixel jitter of meshes; averaging several offsets anti-aliases their edges."""
    sample_fraction: float = 1.0
    """Below 1, a random subset of the elements is drawn, with brightness compensation."""
    seed: int = 0
    """Seeds the selection of that subset."""
    holdout_distances: NDArray[np.float32] | None = None
    """An image, bottom row first, of view-space depths beyond which nothing is drawn."""
    allows_partial: bool = False
    """For viewports: draw the resident bricks of volumes, and read the others in the background."""
    holdout_peeling: HoldoutPeeling | None = None
    """If None, translucent holdouts are opaque."""
    solids: SolidItems | None = None
    """Set by `SolidLayer`: the solids that `items` has as holdouts."""

    def with_solids_as_holdouts(self) -> "Frame":
        items = (replace(i, role="holdout") if i.role == "solid" else i for i in self.items)
        return replace(self, items=tuple(items))
