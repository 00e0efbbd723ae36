"""Denoise a sequence of multilayer EXRs from Cycles."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.filesystem import extend_path, resolve_path
from ..errors import LuxarError
from .options import open_blend
from .outputs import IMAGE_SUFFIXES, VIDEO_SUFFIXES, check_outside_stores
from .wildcards import expand_wildcards

if TYPE_CHECKING:
    from ..blender.denoising.files import MultilayerExrFile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="IN", help="EXRs, or a directory of them")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=Path,
        metavar="OUT",
        help="a directory, a pattern such as clean/####.exr, or for one frame an .exr",
    )
    parser.add_argument(
        "--blend",
        metavar="FILE",
        help="take the motion from here, not from the vector pass",
    )
    parser.add_argument("--layer", metavar="NAME", help="the view layer, if there are several")
    parser.add_argument(
        "--quality",
        choices=("fast", "full"),
        default="fast",
        help="the à-trous filter, or the full bilateral one (default: fast)",
    )
    # The .blend is opened as it is.
    parser.set_defaults(size=None, path=None, gpu_memory=None, assignments=())


def run(arguments: argparse.Namespace) -> int:
    from ..blender.common.headless import start_gpu
    from ..blender.denoising.files import MultilayerExrFile
    from ..blender.files.images import write_image

    input_paths = (Path(text).expanduser() for text in expand_wildcards(arguments.inputs))
    paths = dict.fromkeys(path for entry in input_paths for path in _list_exr_files(entry))
    files = [MultilayerExrFile(path, arguments.layer) for path in paths]
    start_gpu()
    from ..blender.denoising.sequence import denoise_sequence, sort_by_frame

    files = sort_by_frame(files)
    outputs = _resolve_output_paths(files, arguments)
    scene = _open_scene(arguments, files[0].scene) if arguments.blend else None
    frames = denoise_sequence(files, scene, full=arguments.quality == "full")
    for pixels, output in zip(frames, outputs, strict=True):
        write_image(output, pixels[::-1], alpha=True)
        print(output, flush=True)
    return 0


def _list_exr_files(path: Path) -> list[Path]:
    if not extend_path(path).is_dir():
        return [path]
    # Skip hidden files: partial writes and macOS metadata.
    if exr_paths := sorted(extend_path(path).glob("[!.]*.exr", case_sensitive=False)):
        return [path / exr_path.name for exr_path in exr_paths]
    raise LuxarError(f"{path}: holds no .exr files")


def _resolve_output_paths(
    files: list["MultilayerExrFile"], arguments: argparse.Namespace
) -> list[Path]:
    from ..blender.movie.job import get_frame_path

    target = arguments.output.expanduser()
    is_directory = extend_path(target).is_dir()
    if target.suffix.lower() == ".exr" and not is_directory:
        frame_numbers = (
            index if file.frame is None else file.frame for index, file in enumerate(files, 1)
        )
        outputs = [get_frame_path(target, number) for number in frame_numbers]
    elif is_directory or target.suffix.lower() not in IMAGE_SUFFIXES + VIDEO_SUFFIXES:
        outputs = [target / file.path.with_suffix(".exr").name for file in files]
    else:
        arguments.usage_error("OUT must end in .exr, or be a directory: the result is linear light")
    check_outside_stores(outputs[0])
    output_paths = {resolve_path(output) for output in outputs}
    if len(output_paths) < len(files):
        arguments.usage_error(
            "several frames would go to one file: give a directory, or put #### in OUT"
        )
    if overwritten := output_paths & {resolve_path(file.path) for file in files}:
        arguments.usage_error(f"OUT would overwrite {min(overwritten)} and its passes")
    return outputs


def _open_scene(arguments: argparse.Namespace, name: str) -> Any:
    """Open `--blend` and return the scene called `name`, or else the active scene."""
    import bpy

    active = open_blend(arguments.blend, arguments)
    return bpy.data.scenes.get(name, active)
