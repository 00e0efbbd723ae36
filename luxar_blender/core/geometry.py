"""A 3D slice of a node: the reader's output and the renderer's input.

Instances are immutable and compared by identity: the renderer uploads each one once and frees it
when the instance is garbage-collected. An attribute array has one row per position, or a single
row that is broadcast. Every value is finite and every index is in range.

Many points or splats are held in `blocks` instead of arrays. Reading one of their attributes then
decodes all of it, so use `gather` for a few rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from . import limits
from .blocks import (
    Block,
    DeferredBlock,
    IndexArray,
    PackedBlock,
    count_columns,
    expand_rows,
    merge_blocks,
    pack_arrays,
    select_from_blocks,
    split_rows,
)

type Floats = NDArray[np.float32]
type Indices = NDArray[np.uint32]
type Colors = NDArray[np.uint8] | Floats
"""Linear RGB or RGBA. Bytes mean value / 255 and stay bytes on the GPU."""
type CaptureModel = Literal["classic", "antialiased"]
"""The variant of 3D Gaussian Splatting that a capture was trained for."""


def make_uniform_attribute(*values: float) -> Floats:
    """Return an attribute that is the same for every element."""
    return np.array([values] if len(values) > 1 else values, np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class Geometry:
    """Base class of the four geometry types."""

    PACKED_ATTRIBUTES: ClassVar[tuple[str, ...]] = ()
    """The attributes that a block holds; none if this type cannot be packed."""

    positions: Floats
    """(N, 3), in the node's own coordinates."""
    colors: Colors = field(default_factory=lambda: np.full((1, 3), 255, np.uint8))
    scalars: Floats | None = field(default_factory=type(None))  # a class default would hide blocks
    """Colormap input. Splats without it use their amplitudes."""
    rows: Indices | None = field(default_factory=type(None))
    """The stored row of each position, for labels; None if they are rows 0 to N - 1."""
    dropped_count: int = 0
    """The number of non-finite or degenerate elements dropped from the slice."""
    subsample_step: int = 1
    """In a viewport's preview, the number of stored elements that each one represents."""
    blocks: tuple[Block, ...] = field(default=(), init=False, repr=False)
    """If not empty, these replace `rows` and the arrays in `PACKED_ATTRIBUTES`."""

    @classmethod
    def from_blocks(cls, blocks: Sequence[Block], **other_fields: Any) -> Self:
        """Return a geometry of at least one block, none of which may be empty."""
        geometry = object.__new__(cls)
        vars(geometry).update(other_fields, blocks=tuple(blocks))
        return geometry

    def with_blocks(self, blocks: Sequence[Block], **changes: Any) -> Self:
        """Return a geometry with the other fields of this one, except for `changes`."""
        names = {entry.name for entry in fields(self)} - {"blocks", "rows", *self.PACKED_ATTRIBUTES}
        return self.from_blocks(blocks, **{name: getattr(self, name) for name in names} | changes)

    if not TYPE_CHECKING:  # mypy would accept any misspelt attribute

        def __getattr__(self, name: str) -> Any:
            if self.blocks and name in ("rows", "scalars", *self.PACKED_ATTRIBUTES):
                return self._decode_attribute(name)
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def _decode_attribute(self, name: str) -> NDArray[Any] | None:
        if name != "rows" and name not in count_columns(self.blocks):
            return None
        limits.check_limit(self.count, limits.MAX_SLICE_ROWS, "elements", f"decoding {name}")
        loaded = (block for stored in self.blocks if (block := stored.load()))
        parts = [
            PackedBlock(block.buffer, {name: block.columns.get(name, ())}, block.rows)
            for block in loaded
        ]
        if not parts:
            return np.empty((0, 3) if name == "positions" else 0, np.float32)
        block = merge_blocks(parts)
        if name == "rows":
            rows = expand_rows(block.rows)
            return None if np.array_equal(rows, np.arange(len(rows))) else rows
        values = block.decode(name)
        if name == "positions":
            values = np.ascontiguousarray(np.broadcast_to(values, (block.count, 3)))
        values.flags.writeable = False
        return values[:, 0] if values.shape[1] == 1 else values

    @property
    def vertex_count(self) -> int:
        """The number of positions; an upper bound if the geometry `is_deferred`."""
        return sum(block.count for block in self.blocks) if self.blocks else len(self.positions)

    @property
    def count(self) -> int:
        """The number of points, segments, splats or triangles."""
        return self.vertex_count

    @property
    def is_deferred(self) -> bool:
        """Whether its elements stay in their store, because the scene exceeds the memory budget."""
        return bool(self.blocks) and not isinstance(self.blocks[0], PackedBlock)

    @cached_property
    def bounds(self) -> NDArray[np.float64]:
        """(2, 3): the minimum and maximum of `positions`; zeros if it is empty."""
        if self.blocks:
            boxes = [block.extremes["positions"] for block in self.blocks]
            return np.array([np.min(boxes, axis=(0, 1)), np.max(boxes, axis=(0, 1))])
        if not len(self.positions):
            return np.zeros((2, 3))
        # Reducing one column at a time is several times faster than `min(axis=0)`.
        lows = [column.min() for column in self.positions.T]
        highs = [column.max() for column in self.positions.T]
        return np.array([lows, highs], "f8")

    def _get_arrays(self) -> dict[str, NDArray[Any]]:
        values = {entry.name: vars(self).get(entry.name) for entry in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    @cached_property
    def byte_count(self) -> int:
        """The size of its arrays or blocks, once these are in memory."""
        array_bytes = sum(array.nbytes for array in self._get_arrays().values())
        return array_bytes + round(sum(block.count * block.row_bytes for block in self.blocks))

    @cached_property
    def is_divisible(self) -> bool:
        """Whether `split_into_blocks` can represent it."""
        return self._get_arrays().keys() <= {"rows", *self.PACKED_ATTRIBUTES}

    def split_into_blocks(self) -> Sequence[Block]:
        """Return `blocks`, or else blocks that pack its arrays when they are loaded."""
        if self.blocks:
            return self.blocks
        arrays = self._get_arrays()
        rows = arrays.pop("rows", range(self.count))
        column_counts = {name: array[0].size for name, array in arrays.items()}
        description = self.byte_count / self.count, column_counts, {"positions": self.bounds}
        return [
            DeferredBlock(len(rows[run]), *description, partial(pack_arrays, arrays, rows, run))
            for run in split_rows(self.count)
        ]

    def subsample(self, step: int) -> Self:
        """Return a random element of each run of `step`. The geometry must be divisible.

        Stored order follows a space-filling curve, so this sample is spatially even.
        """

        def iter_selections() -> Iterator[tuple[Block, IndexArray]]:
            generator = np.random.default_rng(0)
            for block in self.split_into_blocks():
                starts = np.arange(0, block.count, step)
                yield block, starts + generator.integers(step, size=len(starts))

        if blocks := select_from_blocks(iter_selections()):
            return self.with_blocks(blocks, subsample_step=step)
        return self.create_empty()

    def create_empty(self) -> Self:
        """Return a geometry of this divisible type without elements."""
        arrays: dict[str, Any] = dict.fromkeys(self.PACKED_ATTRIBUTES, np.empty((0, 3), np.float32))
        return type(self)(**arrays)

    @property
    def has_alpha(self) -> bool:
        return (count_columns(self.blocks)["colors"] if self.blocks else self.colors.shape[1]) == 4

    @property
    def has_scalars(self) -> bool:
        return "scalars" in count_columns(self.blocks) if self.blocks else self.scalars is not None

    def get_range(self, name: str) -> tuple[float, float]:
        """Return limits of all values of an attribute, without decoding it."""
        values = (
            np.concatenate([block.extremes[name] for block in self.blocks], axis=None)
            if self.blocks
            else getattr(self, name)
        )
        return float(values.min()), float(values.max())

    def gather(self, indices: IndexArray) -> tuple[Self, IndexArray]:
        """Return a geometry that is cheap to decode, and the indices in it of positions `indices`.

        Positions that a deferred geometry turns out not to have are omitted.
        """
        if not self.blocks:
            return self, indices
        unique, inverse = np.unique(indices, return_inverse=True)
        starts = np.cumsum([0, *(block.count for block in self.blocks)])
        groups = np.split(unique, np.searchsorted(unique, starts[1:-1]))
        selected = select_from_blocks(
            (block, group - start)
            for block, group, start in zip(self.blocks, groups, starts, strict=False)
            if len(group)
        )
        if not selected:
            return self.create_empty(), indices[:0]
        gathered = self.with_blocks([merge_blocks(selected)])
        return gathered, inverse[inverse < gathered.count]


@dataclass(frozen=True, eq=False, kw_only=True)
class Points(Geometry):
    """Screen-aligned discs. A continuous slice has already shrunk the radii."""

    PACKED_ATTRIBUTES = ("positions", "colors", "radii", "sharpness", "scalars")

    radii: Floats = field(default_factory=lambda: make_uniform_attribute(0.5))
    sharpness: Floats = field(default_factory=lambda: make_uniform_attribute(0.5))


@dataclass(frozen=True, eq=False, kw_only=True)
class Lines(Geometry):
    """Segments between vertices. Exactly two segment ends on one vertex form a joint."""

    segments: Indices
    """(S, 2) indices into the positions."""
    widths: Floats = field(default_factory=lambda: make_uniform_attribute(1.0))
    sharpness: Floats = field(default_factory=lambda: make_uniform_attribute(0.5))
    cut: NDArray[np.bool_] | None = None
    """(N,): true for a vertex created by clipping. Its single segment gets a flat cap."""
    ribbons: bool = False
    """Draw flat ribbons instead of capsules, as the viewer does in scenes with many lines."""

    @property
    def count(self) -> int:
        return len(self.segments)


@dataclass(frozen=True, eq=False, kw_only=True)
class Splats(Geometry):
    """Gaussians. A continuous slice has already attenuated the amplitudes."""

    PACKED_ATTRIBUTES = ("positions", "colors", "amplitudes", "cholesky", "scalars", "harmonics")

    amplitudes: Floats
    cholesky: Floats
    """(N, 6): L00, L10, L11, L20, L21, L22, the factor of the displayed 3 x 3 covariance."""
    truncation: float = 2.75
    capture_model: CaptureModel | None = None
    """Set for a capture, which is always in blocks. Its amplitudes are opacities."""
    harmonics: Floats | None = field(default_factory=type(None))
    """(N, 9, 24 or 45): a capture's RGB coefficients from degree 1, added to its sRGB colours."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Texture:
    """An image on a mesh."""

    pixels: Floats
    """(H, W, 4) RGBA as stored, from 0 to 1; row 0 is v = 0."""
    srgb: bool = True
    nearest: bool = False
    repeat: tuple[bool, bool] = (True, False)


@dataclass(frozen=True, kw_only=True)
class Surface:
    """Shading, culling and alpha test parameters of a mesh."""

    shading: Literal["smooth", "flat", "none"] = "smooth"
    cull_back_faces: bool = False
    ambient: float = 0.25
    shade_exponent: float = 1.5
    specular: float = 0.12
    shininess: float = 24.0
    alpha_cutoff: float = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class Mesh(Geometry):
    """Triangles whose front faces wind counter-clockwise as displayed."""

    faces: Indices
    normals: Floats | None = None
    """(N, 3), of any length; None where the stored ones do not fit the displayed dimensions."""
    uvs: Floats | None = None
    texture: Texture | None = None
    surface: Surface = Surface()

    @property
    def count(self) -> int:
        return len(self.faces)
