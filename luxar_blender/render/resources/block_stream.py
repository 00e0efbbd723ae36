"""Passes blocks through the GPU one at a time, reading ahead in the order of their use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from operator import call
from typing import Any

from ...core.blocks import PackedBlock, map_ahead, merge_blocks
from ..device import opengl, recycling, textures
from . import packed_pools
from .primitives import Primitive
from .uploads import StreamPool

type BlockLoader = Callable[[], PackedBlock | None]


class StreamedPool(StreamPool):
    """One block, merged from the results of `loaders`, that is uploaded only while it is drawn."""

    def __init__(
        self, stream: "BlockStream", primitive: Primitive, loaders: Sequence[BlockLoader]
    ) -> None:
        super().__init__(primitive, {}, is_packed=True)
        self._stream, self.job = stream, _PoolJob(primitive, loaders)

    @property
    def streams(self) -> dict[str, Any]:
        return self._stream.upload_job(self.job)


class _PoolJob:
    """What a stream knows of a pool. A reference to the pool would be a cycle."""

    def __init__(self, primitive: Primitive, loaders: Sequence[BlockLoader]) -> None:
        self.primitive, self.loaders = primitive, loaders


class BlockStream:
    """Holds the textures of the last requested pool, and the blocks of the next few."""

    def __init__(self) -> None:
        self._jobs: list[_PoolJob] = []
        self._next_index = 0
        self._blocks: Iterator[PackedBlock | None] | None = None
        self._current: tuple[_PoolJob, dict[str, Any]] | None = None

    def schedule_pools(self, pools: Iterable[StreamPool]) -> None:
        """Set the order in which the next draw uses its pools."""
        self._jobs = [*dict.fromkeys(pool.job for pool in pools if isinstance(pool, StreamedPool))]
        self._blocks = None

    def upload_job(self, job: _PoolJob) -> dict[str, Any]:
        """Return the resources of a scheduled pool. A request out of order restarts reading."""
        if self._current and self._current[0] is job:
            return self._current[1]
        self._current = None
        if self._blocks is None or self._jobs[self._next_index : self._next_index + 1] != [job]:
            self._next_index = self._jobs.index(job)
            loaders = [load for later in self._jobs[self._next_index :] for load in later.loaders]
            self._blocks = map_ahead(call, loaders)
        reading, self._blocks = self._blocks, None  # an error ends the generator
        blocks = [block for block in islice(reading, len(job.loaders)) if block and block.count]
        self._blocks, self._next_index = reading, self._next_index + 1
        resources = packed_pools.upload_blocks(
            job.primitive, [merge_blocks(blocks) if blocks else packed_pools.INVISIBLE_BLOCK]
        )
        recycling.verify_allocation([resources.words])
        if not opengl.is_opengl():  # Blender frees textures only after their commands have run
            textures.wait_for(resources.words.texture)
        self._current = job, resources
        return resources
