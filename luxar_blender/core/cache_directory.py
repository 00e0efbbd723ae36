"""The user's cache directory. Installed as an extension, the add-on uses Blender's instead."""

import os
from pathlib import Path


def get_cache_directory() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(base or Path.home() / ".cache", "luxar-blender")
