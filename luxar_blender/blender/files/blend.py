"""Opening a .blend file, and saving a copy of the open one."""

from pathlib import Path

import bpy

from ...core.filesystem import extend_path
from ...errors import LuxarError
from .images import replace_output, write_atomically


def open_blend_file(path: Path, load_ui: bool = False) -> None:
    try:
        bpy.ops.wm.open_mainfile(filepath=str(path), load_ui=load_ui)
    except RuntimeError as error:
        raise LuxarError(str(error).strip().removeprefix("Error: ")) from error


def save_blend_copy(path: Path, remap_paths: bool = True) -> None:
    """Replace `path` only with a file that Blender can read. The old one becomes a .blend1."""
    with write_atomically(path) as partial_path:
        # Without the long-path prefix, to which no store's path would be relative.
        filepath = str(path.with_name(partial_path.name))
        try:
            bpy.ops.wm.save_as_mainfile(filepath=filepath, copy=True, relative_remap=remap_paths)
            # This reads every block header, and the type catalogue that ends the file.
            with bpy.data.temp_data() as data, data.libraries.load(filepath):
                pass
        except (RuntimeError, OSError) as error:
            cause = str(error).strip().removeprefix("Error: ")
            raise LuxarError(f"cannot write {path}: {cause}") from error
        finally:
            Path(f"{partial_path}@").unlink(missing_ok=True)  # Blender's own temporary file
        if extend_path(path).is_file():
            replace_output(path, Path(f"{path}1"))
