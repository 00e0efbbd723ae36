"""A seekable file on an HTTP server, read by byte ranges in cached blocks."""

import io
import os
import threading
from collections import Counter, OrderedDict
from collections.abc import Buffer, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from http import HTTPStatus

import requests

from ...core import limits, thread_pools
from ...errors import StoreError
from .base import StoreChangedError
from .http_client import HttpStatusError, build_range_headers, get_validators, read_body
from .links import Link, parse_content_range

_MIN_BLOCK_BYTES, _MAX_BLOCK_BYTES = 2**11, 2**16
_BLOCKS_PER_FILE = 1024
"""Between those limits a block is about 0.1% of the file, so that little excess is fetched."""
_MAX_GAP_BLOCKS = 2
"""Ranges with at most this many blocks between them share a request."""
_MAX_REQUEST_BYTES = 2**21
_REGION_BLOCKS = 32
_REGION_MISS_COUNT = 4
"""After this many reads have missed one region, the rest of it is fetched too."""
_MEMORY_BUDGET_BYTES = 2**27
_DESCRIPTION = "a part of the file"

type Blocks = dict[int, bytes]


def merge_blocks(indices: Iterable[int], max_length: int) -> Iterator[range]:
    """Yield runs of at most `max_length` that cover the ascending `indices` and small gaps."""
    run = range(0)
    for index in indices:
        if run and (index - run.stop > _MAX_GAP_BLOCKS or index - run.start >= max_length):
            yield run
            run = range(0)
        run = range(run.start if run else index, index + 1)
    if run:
        yield run


class RemoteFile(io.RawIOBase):
    """`read_range` and `prefetch` are thread-safe. `link` must support byte ranges.

    Every block is from the version that `link` describes, or else StoreChangedError is raised.
    """

    def __init__(self, link: Link) -> None:
        assert link.file_info and link.file_info.size is not None
        self.size = link.file_info.size
        self.is_replaced = False
        self._link = link
        self._direct_url = link.final_url
        self._head, _, self._validators = link.file_info
        self._cache = link.cache if self._validators else None
        block_bytes = 1 << (self.size // _BLOCKS_PER_FILE // 2).bit_length()
        self._block_bytes = min(max(block_bytes, _MIN_BLOCK_BYTES), _MAX_BLOCK_BYTES)
        self._position = 0
        self._lock = threading.Lock()
        self._blocks: OrderedDict[int, bytes] = OrderedDict()
        self._pending: dict[int, Future[Blocks]] = {}
        self._miss_counts: Counter[int] = Counter()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self.size)[whence]) < 0:
            raise OSError(f"cannot seek to the negative position {position}")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        content = self.read_range(self._position, self.size if size < 0 else self._position + size)
        self._position += len(content)
        return content

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer).cast("B")
        content = self.read(len(view))
        view[: len(content)] = content
        return len(content)

    def read_range(self, start: int, stop: int) -> bytes:
        """Return the bytes from `start` to `stop`, or to the end of the file."""
        if (stop := min(stop, self.size)) <= max(start, len(self._head)):
            return self._head[start:stop]
        limits.check_limit(stop - start, limits.MAX_CHUNK_BYTES, "bytes", _DESCRIPTION)
        indices = self._get_block_indices(range(start, stop))
        blocks, offset = self._load_blocks(indices), start % self._block_bytes
        return b"".join(blocks[index] for index in indices)[offset : offset + stop - start]

    def prefetch(self, byte_ranges: Iterable[range]) -> None:
        """Load `byte_ranges` into memory, in concurrent requests that merge neighbours."""
        self._load_blocks({i for span in byte_ranges for i in self._get_block_indices(span)})

    def invalidate_cache(self) -> None:
        with self._lock:
            self._blocks.clear()
        if self._cache:
            self._cache.clear()

    def _get_block_indices(self, byte_range: range) -> range:
        start, stop = max(byte_range.start, 0), min(byte_range.stop, self.size)
        return range(start // self._block_bytes, -(-stop // self._block_bytes))

    def _get_cache_key(self, index: int) -> str:
        return f"{self._validators} {self.size} block {index} of {self._block_bytes}"

    def _load_blocks(self, indices: Iterable[int]) -> Blocks:
        blocks, missing = {}, []
        for index in indices:
            block = self._blocks.get(index)
            if block is None and self._cache and index not in self._pending:
                block = self._cache.get(self._get_cache_key(index))
            if block is None:
                missing.append(index)
            else:
                blocks[index] = block
        with self._lock:
            # Another thread's request may have completed in the meantime.
            blocks |= {index: self._blocks[index] for index in missing if index in self._blocks}
            missing = [index for index in missing if index not in blocks]
            self._insert_blocks(blocks)
            if unrequested := {*missing} - self._pending.keys():
                self._start_requests(unrequested)
            futures = {self._pending[index] for index in missing}
        for future in futures:
            blocks |= future.result()
        return blocks

    def _insert_blocks(self, blocks: Blocks) -> None:
        for index, block in blocks.items():
            self._blocks[index] = block
            self._blocks.move_to_end(index)
        while len(self._blocks) * self._block_bytes > _MEMORY_BUDGET_BYTES:
            self._blocks.popitem(last=False)

    def _start_requests(self, indices: set[int]) -> None:
        """Thousands of small reads would otherwise each wait for a request of their own."""
        all_indices = self._get_block_indices(range(self.size))
        for region in {index // _REGION_BLOCKS for index in indices}:
            self._miss_counts[region] += 1
            if self._miss_counts[region] >= _REGION_MISS_COUNT:
                neighbors = all_indices[region * _REGION_BLOCKS :][:_REGION_BLOCKS]
                indices |= {
                    i for i in neighbors if i not in self._blocks and i not in self._pending
                }
        pool = thread_pools.get_thread_pool("range", thread_pools.FETCH_THREAD_COUNT)
        for run in merge_blocks(sorted(indices), _MAX_REQUEST_BYTES // self._block_bytes):
            requested = [index for index in run if index not in self._pending]
            future = pool.submit(self._fetch_blocks, run, requested)
            self._pending |= dict.fromkeys(requested, future)

    def _fetch_blocks(self, run: range, pending_indices: list[int]) -> Blocks:
        blocks: Blocks = {}
        try:
            length = self._block_bytes
            content = self._fetch_range(run.start * length, min(run.stop * length, self.size))
            blocks = {index: content[i * length : (i + 1) * length] for i, index in enumerate(run)}
            if self._cache:
                for index, block in blocks.items():
                    self._cache.put(self._get_cache_key(index), block)
            return blocks
        finally:
            with self._lock:
                self._insert_blocks(blocks)
                for index in pending_indices:
                    del self._pending[index]

    def _fetch_range(self, start: int, stop: int) -> bytes:
        fetch = partial(
            self._link.client.fetch,
            description=_DESCRIPTION,
            read_response=partial(self._read_response, start, stop),
            headers=build_range_headers(start, stop),
        )
        if (direct_url := self._direct_url) != self._link.url:
            try:
                return fetch(direct_url)
            except HttpStatusError:
                pass  # the signed target of a redirect expires, and the link leads to a new one
        return fetch(self._link.url)

    def _read_response(self, start: int, stop: int, response: requests.Response) -> bytes:
        content_range = parse_content_range(response)
        is_shortened = response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
        if not content_range and not is_shortened:
            raise HttpStatusError(_DESCRIPTION, response.status_code)
        validators = get_validators(response)
        is_same_version = not self._validators or validators == self._validators
        if not content_range or content_range[1] != self.size or not is_same_version:
            self.is_replaced = True
            raise StoreChangedError("the file changed after it was opened; reload it")
        content = read_body(response, stop - start, _DESCRIPTION)
        if content_range[0] != start or len(content) != stop - start:
            raise StoreError(f"cannot fetch {_DESCRIPTION}: the server sent another byte range")
        self._direct_url = response.url
        return content
