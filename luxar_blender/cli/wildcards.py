"""Expands `*` and `?` in input paths on Windows, whose shells leave that to the program."""

import glob
import os
from collections.abc import Iterable

from ..core import filesystem
from ..store.storage.network import is_remote


def expand_wildcards(arguments: Iterable[str]) -> list[str]:
    """Replace each pattern with its sorted matches. A pattern without any stays as it is."""
    return [path for argument in arguments for path in _list_matches(argument) or [argument]]


def _list_matches(argument: str) -> list[str]:
    if not filesystem.IS_WINDOWS or is_remote(argument) or {"*", "?"}.isdisjoint(argument):
        return []
    # Unlike the two wildcards, brackets are legal in file names.
    pattern = os.path.expanduser(argument).replace("[", "[[]")  # noqa: PTH111
    return sorted(glob.glob(pattern))  # noqa: PTH207  (Path.glob takes no absolute pattern)
