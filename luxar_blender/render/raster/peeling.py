"""Depth peeling of translucent holdouts: visits each pixel's surfaces from front to back."""

from collections.abc import Iterator, Sequence

from ..batching.batches import ElementBatch, MeshBatch
from ..batching.draw_table import DrawTable
from ..device.textures import Texture
from ..inputs.mode import Mode
from .meshes import rasterise_meshes
from .target import PeelTarget


def iter_peeled_layers(
    batches: Sequence[ElementBatch | MeshBatch], draw_table: DrawTable, target: PeelTarget
) -> Iterator[Texture]:
    """Yield the `PeelTarget` layers without end. Each is valid until the next but one."""
    holdout_batches = [b for b in batches if isinstance(b, MeshBatch) and b.mode == Mode.HOLDOUT]
    while True:
        layer = target.begin_layer()
        for batch in holdout_batches:
            coverages = [draw_table.items[index].coverage for index in batch.item_indices]
            indices = [index for index, coverage in enumerate(coverages) if coverage < 1]
            rasterise_meshes(batch, indices, draw_table, target)
        yield layer
