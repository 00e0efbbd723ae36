"""Describe a scene: its dimensions, its tree of nodes and their sizes."""

import argparse
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ..errors import StoreError
from .console import escape_unprintable

if TYPE_CHECKING:
    from ..store.model.nodes import SceneNode
    from ..store.model.source import SceneSource

ELEMENT_NAMES = {
    "points": "points",
    "lines": "segments",
    "gsplats": "splats",
    "mesh": "triangles",
    "volume": "voxels",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scene", metavar="SCENE")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument(
        "--columns", default="", metavar="ROLE=NAME,...", help="assign the columns of a table"
    )


def run(arguments: argparse.Namespace) -> int:
    from ..store.opening import open_source

    summary = describe_store(open_source(arguments.scene, columns=arguments.columns))
    if arguments.json:
        print(json.dumps(summary, indent=2))
    else:
        print(*map(escape_unprintable, _format_summary(summary)), sep="\n")
    return 0


def describe_store(store: "SceneSource") -> dict[str, Any]:
    for node in store.nodes.values():
        if node.error_message:
            raise StoreError(node.error_message)
    box = store.get_bounds(store.root)
    return {
        "name": store.name,
        "location": store.location,
        "elements": store.root.element_count,
        "bounds": None if box is None else box.tolist(),
        "dimensions": [
            {**asdict(dimension), "value": None if dimension.display else value}
            for dimension, value in zip(store.dimensions, store.initial_slice.position, strict=True)
        ],
        "nodes": [_describe_node(node) for node in store.objects() if node.parent],
        "columns": next((node.column_ranges for node in store.root.children), {}),
        "viewer_config": store.viewer_config,
        "not_drawn": store.unsupported_features,
        "warnings": store.warnings,
    }


def _describe_node(node: "SceneNode") -> dict[str, Any]:
    summary = {
        "path": node.path,
        "name": node.name,
        "type": node.display_kind,
        "count": node.element_count,
    }
    if node.kind in ("lod", "partition"):
        summary["levels" if node.kind == "lod" else "parts"] = len(node.children)
    if node.kind == "volume":
        summary |= {**node.attributes.values, "window": node.data_range}
    if len(node.sub_lod_keys) > 1:
        summary["rungs"] = len(node.sub_lod_keys)
    return {**summary, "visible": node.visible, **node.look._asdict()}


def _format_summary(summary: dict[str, Any]) -> Iterator[str]:
    yield f"{summary['name']}: {summary['elements']:,} elements"
    yield ""
    yield "Dimensions"
    axes = iter("XYZ")
    yield from _format_table(
        (dim["name"], _format_extent(dim), next(axes) if dim["display"] else f"at {dim['value']:g}")
        for dim in summary["dimensions"]
    )
    yield ""
    yield "Nodes"
    yield from _format_table(map(_format_node_row, summary["nodes"]))
    if columns := summary["columns"].items():
        yield ""
        yield "Columns"
        yield from _format_table((name, f"{low:g} to {high:g}") for name, (low, high) in columns)
    if notes := [*(f"Not drawn: {name}" for name in summary["not_drawn"]), *summary["warnings"]]:
        yield ""
        yield from notes


def _format_extent(dimension: dict[str, Any]) -> str:
    low, high = dimension["range"]
    steps = f", step {dimension['step']:g}" if dimension["discrete"] else ""
    scale = "" if dimension["scale"] == 1 else f" × {dimension['scale']:g}"
    range_text = f"{low:g} to {high:g}{scale} {dimension['unit']}".rstrip() + steps
    return ", ".join(dimension["categories"]) or range_text


def _format_node_row(node: dict[str, Any]) -> tuple[str, str, str]:
    notes = [f"{node[key]} {key}" for key in ("levels", "parts", "rungs") if key in node]
    notes += filter(
        None, (node["blending_mode"], node["colormap"], None if node["visible"] else "hidden")
    )
    element_name = ELEMENT_NAMES.get(node["type"])
    size = f"{node['count']:,} {element_name}" if element_name else "group"
    return "  " * node["path"].count("/") + node["name"], size, ", ".join(notes)


def _format_table(rows: Iterable[Sequence[str]]) -> Iterator[str]:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
