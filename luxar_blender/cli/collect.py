"""Copy a .blend file and every file that it uses into one directory."""

import argparse
import os
from pathlib import Path

from .console import escape_unprintable
from .options import start_blender
from .outputs import check_outside_stores, is_blend


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("blend", metavar="FILE.blend")
    parser.add_argument(
        "-o", "--output", required=True, metavar="DIRECTORY", help="the copy keeps the file's name"
    )
    parser.add_argument(
        "--frame-range-only",
        action="store_true",
        help="copy only the slices of Luxar stores that the frame range shows",
    )
    parser.add_argument("--origin", type=Path, help=argparse.SUPPRESS)  # see `collect_project`


def run(arguments: argparse.Namespace) -> int:
    if not is_blend(arguments.blend):
        arguments.usage_error("FILE must end in .blend: `render --save-blend` makes one of a store")
    blend, directory = (
        Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100  (preserves links)
        for path in (arguments.blend, arguments.output)
    )
    check_outside_stores(directory / blend.name)
    start_blender(needs_gpu=False)
    from ..blender.collecting import collect_project

    target = collect_project(
        blend,
        directory,
        frame_range_only=arguments.frame_range_only,
        origin=arguments.origin,
        report=lambda message: print(escape_unprintable(message), flush=True),
    )
    print(f"The project is at {target}")
    return 0
