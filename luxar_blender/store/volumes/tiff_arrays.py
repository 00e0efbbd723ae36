"""The pages of a TIFF series as one array. No file stays open between reads."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from itertools import accumulate, product
from math import prod
from operator import mul
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import tifffile
from numpy.typing import NDArray

from ...core import limits
from ...core.attributes import format_value
from ...errors import StoreError
from . import tiff_codecs
from .image import VoxelArray


class _PageData(NamedTuple):
    path: str
    offsets: Sequence[int]
    byte_counts: Sequence[int]
    jpeg_tables: bytes | None = None


class TiffArray(VoxelArray):
    """Its axes are those of the pages, then: separate samples, depth, y, x, interleaved samples."""

    def __init__(self, series: Any, error_context: str) -> None:
        page = series.keyframe
        if page.dtype is None:
            raise StoreError(
                f"{error_context}: has {page.bitspersample}-bit samples of an unknown type"
            )
        page_count = max(series.size // page.size, 1)
        self.outer_axis_count = [*accumulate(series.shape, mul, initial=1)].index(page_count)
        """The number of leading axes of the series, which select a page."""
        self._file_dtype = page.dtype.newbyteorder(page.parent.byteorder)
        has_whole_bytes = page.bitspersample == 8 * page.dtype.itemsize and page.fillorder == 1
        self._decodes_rows = has_whole_bytes and tiff_codecs.can_decode_segments(page)
        self._is_jpeg = tiff_codecs.can_decode_jpeg(page)
        if not (self._decodes_rows or self._is_jpeg):
            _check_compression(page, error_context)
        self._compression, self._photometric = page.compression, page.photometric
        self._decode, self._predictor, self._is_tiled = page.decode, page.predictor, page.is_tiled
        if series.dataoffset is not None:  # a large ImageJ file lists only its first page
            path, size = page.parent.filehandle.path, page.nbytes
            starts = range(series.dataoffset, series.dataoffset + page_count * size, size)
            limits.check_limit(page_count, limits.MAX_SLICE_CHUNKS, "planes", error_context)
            self._pages = [_PageData(path, (start,), (size,)) for start in starts]
        else:
            self._pages = [_get_page_data(entry, error_context) for entry in series]
        self._is_raw = (
            page.is_final
            and not page.is_tiled
            and has_whole_bytes
            and all(
                d.offsets[-1] + d.byte_counts[-1] - d.offsets[0] == page.nbytes for d in self._pages
            )
        )
        _, _, height, width, sample_count = page.shaped
        if page.is_tiled:
            segment_shape = page.tiledepth, page.tilelength, page.tilewidth
        else:
            segment_shape = 1, 1 if self._is_raw else min(page.rowsperstrip, height), width
        super().__init__(
            (*series.shape[: self.outer_axis_count], *page.shaped),
            (*[1] * (self.outer_axis_count + 1), *segment_shape, sample_count),
            page.dtype,
            error_context,
        )
        self._check_file_sizes()

    def read(self, box: Sequence[range]) -> NDArray[Any]:
        voxels = np.zeros([*map(len, box)], self._file_dtype if self._is_raw else self.dtype)
        read_plane = self._read_raw_rows if self._is_raw else self._read_segments
        with ExitStack() as files:
            open_file = cache(lambda path: files.enter_context(Path(path).open("rb")))
            planes = voxels.reshape(-1, *voxels.shape[-3:])
            for (*outer, sample, depth), plane in zip(product(*box[:-3]), planes, strict=True):
                page_index = int(np.ravel_multi_index((0, *outer), (1, *self.shape[:-5])))
                page = self._pages[page_index]
                try:
                    read_plane(open_file(page.path), page, sample, depth, box[-3], box[-2], plane)
                except Exception as error:  # tifffile and its codecs raise errors of many kinds
                    cause = f"plane {page_index} cannot be read: {format_value(error)}"
                    raise StoreError(f"{self.error_context}: {cause}") from error
        return voxels.astype(self.dtype, copy=False)

    def _read_raw_rows(
        self, file: Any, page: _PageData, sample: int, depth: int, rows: range, _: range, out: Any
    ) -> None:
        first_row = (sample * self.shape[-4] + depth) * self.shape[-3] + rows.start
        file.seek(page.offsets[0] + first_row * out[0].nbytes)
        if file.readinto(out.view(np.uint8)) != out.nbytes:
            raise EOFError("the file is cut short")

    def _read_segments(
        self,
        file: IO[bytes],
        page: _PageData,
        sample: int,
        depth: int,
        rows: range,
        columns: range,
        out: NDArray[Any],
    ) -> None:
        """Decode the strips or tiles that cover `rows` and `columns` of one plane."""
        segment_depth, height, width, sample_count = self.chunk_shape[-4:]
        grid = -(-np.array(self.shape[-5:-1]) // self.chunk_shape[-5:-1])
        layer = int((sample * grid[1] + depth // segment_depth) * grid[2])
        segments = {}
        for y, x in product(rows[::height], columns[::width]):
            index = (layer + y // height) * int(grid[3]) + x // width
            if page.byte_counts[index]:  # a sparse file omits empty tiles
                file.seek(page.offsets[index])
                segments[y, x] = index, file.read(page.byte_counts[index])
        if self._decodes_rows and segments:
            # Tiles are padded to their full size, but the last strip is not.
            last_y = [*segments][-1][0]
            missing_rows = 0 if self._is_tiled else max(last_y + height - self.shape[-3], 0)
            segment_rows = segment_depth * height
            shape = len(segments) * segment_rows - missing_rows, width, sample_count
            contents = [content for _, content in segments.values()]
            stacked = tiff_codecs.decode_segments(
                contents, segment_rows, shape, self._file_dtype, self._compression, self._predictor
            )
            first_row = depth % segment_depth * height
            parts = [stacked[i : i + height] for i in range(first_row, shape[0], segment_rows)]
        elif self._is_jpeg:
            parts = [
                tiff_codecs.decode_jpeg(
                    content, page.jpeg_tables, self._photometric, (height, width)
                )
                for _, content in segments.values()
            ]
        else:
            decoded = (self._decode(content, index)[0] for index, content in segments.values())
            parts = [segment[depth % segment_depth] for segment in decoded]
        for (y, x), part in zip(segments, parts, strict=True):
            target = out[y - rows.start :][:height, x - columns.start :][:, :width]
            target[:] = part[: target.shape[0], : target.shape[1]]

    def _check_file_sizes(self) -> None:
        sizes = {path: Path(path).stat().st_size for path in {page.path for page in self._pages}}
        for index, page in enumerate(self._pages):
            if int(np.add(page.offsets, page.byte_counts).max()) > sizes[page.path]:
                raise StoreError(
                    f"{self.error_context}: the file is cut short at plane {index} of "
                    f"{prod(self.shape[:-5])}"
                )


def _get_page_data(page: Any, error_context: str) -> _PageData:
    if page is None:
        raise StoreError(f"{error_context}: some planes are missing; was it copied in full?")
    return _PageData(
        page.parent.filehandle.path, page.dataoffsets, page.databytecounts, page.jpegtables
    )


def _check_compression(page: Any, error_context: str) -> None:
    supported = (
        tifffile.COMPRESSION[name]
        for name in ("NONE", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "LZMA")
    )
    if page.compression not in supported:
        name = getattr(page.compression, "name", page.compression)
        raise StoreError(
            f"{error_context}: has {name} compression of {page.samplesperpixel} x "
            f"{page.bitspersample}-bit samples, which is unsupported; save it uncompressed, or "
            "with Deflate"
        )
