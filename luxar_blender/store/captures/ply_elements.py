"""Parses the PLY container: a text header, then a table for each element."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core import limits
from ...core.attributes import format_value
from ...errors import StoreError
from .binary import RecordFile, check_complete

_MAX_HEADER_BYTES = 1 << 16
_BYTE_ORDERS: dict[str, Literal["=", "<", ">"]] = {
    "ascii": "=",
    "binary_little_endian": "<",
    "binary_big_endian": ">",
}
_TYPES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "float": "float32",
    "double": "float64",
}
_TYPES |= {name: name for name in _TYPES.values()}


@dataclass
class PlyElement:
    name: str
    row_count: int
    types: dict[str, np.dtype[Any]] = field(default_factory=dict)
    """By property name, in stored order."""
    read_rows: Callable[[slice], NDArray[Any]] = field(init=False)
    """Returns a structured array."""

    @property
    def label(self) -> str:
        return f"element {format_value(self.name)}"

    def require_properties(self, names: Iterable[str]) -> None:
        if missing := [name for name in names if name not in self.types]:
            raise StoreError(f"{self.label} has no property {missing[0]!r}")


class PlyFile(NamedTuple):
    elements: dict[str, PlyElement]
    comments: list[str]

    def get_element(self, name: str) -> PlyElement:
        if name not in self.elements:
            raise StoreError(f"has no element {name!r}")
        return self.elements[name]


def open_ply(path: Path) -> PlyFile:
    """Read the header, and check that all rows exist. ASCII rows are parsed at once."""
    with path.open("rb") as file:
        ply, encoding = _parse_header(file)
        offset, file_size = file.tell(), path.stat().st_size
        for element in ply.elements.values():
            limits.check_limit(element.row_count, limits.MAX_CAPTURE_ROWS, "rows", element.label)
            dtype = np.dtype([*element.types.items()]).newbyteorder(_BYTE_ORDERS[encoding])
            if encoding == "ascii":
                element.read_rows = _parse_ascii_rows(file, element, dtype).__getitem__
                continue
            check_complete(file_size - offset, element.row_count, dtype.itemsize, element.label)
            element.read_rows = RecordFile(path, offset, dtype).read_rows
            offset += element.row_count * dtype.itemsize
    return ply


def _iter_header_lines(file: BinaryIO) -> Iterator[str]:
    while line := file.readline(_MAX_HEADER_BYTES - file.tell()):
        if (text := line.decode("utf-8", "replace").strip()) == "end_header":
            return
        yield text
    raise StoreError(f"is truncated, or has no end_header in {_MAX_HEADER_BYTES:,} bytes")


def _parse_header(file: BinaryIO) -> tuple[PlyFile, str]:
    if file.readline(16).decode("utf-8-sig", "replace").strip() != "ply":
        raise StoreError("is not a PLY file: its first line is not 'ply'")
    ply, encoding = PlyFile({}, []), ""
    element: PlyElement | None = None
    for number, line in enumerate([*_iter_header_lines(file)], 2):
        match line.split():
            case [] | ["obj_info", *_]:
                pass
            case ["comment", *words]:
                ply.comments.append(" ".join(words))
            case ["format", name, "1.0"] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if (
                count.isdecimal() and len(count) < 20 and name not in ply.elements
            ):
                element = ply.elements[name] = PlyElement(name, int(count))
            case ["property", "list", _, _, name] if element:
                if element.row_count:
                    raise StoreError(
                        f"{element.label} has the list {format_value(name)}, so this is a mesh;"
                        " open it with File > Import > Stanford PLY"
                    )
            case ["property", kind, name] if (
                element and kind in _TYPES and name not in element.types
            ):
                element.types[name] = np.dtype(_TYPES[kind])
            case _:
                raise StoreError(f"header line {number} is not valid: {format_value(line)}")
    if not encoding:
        raise StoreError("the header has no 'format' line")
    return ply, encoding


def _parse_ascii_rows(file: BinaryIO, element: PlyElement, dtype: np.dtype[Any]) -> NDArray[Any]:
    lines = islice(filter(bytes.strip, file), element.row_count)
    if not element.types or (first_line := next(lines, None)) is None:
        records = np.empty(0, dtype)
    else:
        try:
            records = np.loadtxt(chain([first_line], lines), dtype, comments=None, ndmin=1)
        except ValueError as error:
            raise StoreError(f"{element.label}: {format_value(str(error))}") from None
    check_complete(len(records), element.row_count, 1, element.label)
    return records
