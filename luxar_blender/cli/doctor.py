"""Check that this computer draws correctly, and print the results for a bug report."""

import argparse
from functools import partial


def add_arguments(_parser: argparse.ArgumentParser) -> None:
    pass


def run(_arguments: argparse.Namespace) -> int:
    import bpy  # noqa: F401  (makes gpu importable)

    from ..blender.tools.doctor import run_doctor
    from .console import report_error

    if run_doctor(partial(print, flush=True)):
        return 0
    return report_error("this GPU or its driver draws incorrectly; see the lines marked FAILED")
