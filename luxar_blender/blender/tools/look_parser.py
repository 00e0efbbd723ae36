"""Validates a look file. Unlike in a store's `viewer_config`, invalid entries are errors."""

import json
import math
import re
from collections.abc import Collection
from typing import Any

from ...core.attributes import format_value
from ...core.camera_config import FOV_PRESETS, CameraConfig
from ...core.viewer_config import NESTED_KEYS, PASSTHROUGH_KEYS, SETTINGS, Setting
from ...errors import LuxarError
from ..common.parsing import BOOLEANS, format_suggestion, parse_choice, parse_color, parse_number

MAX_BYTES = 2**24

_KEYS = (*SETTINGS, *NESTED_KEYS, *PASSTHROUGH_KEYS)
_CAMERA_KEYS = (*vars(CameraConfig()), "fov_preset")
_FLOAT32_RANGE = (-3.4e38, 3.4e38)


def parse_look(content: str | bytes, source: str) -> dict[str, Any]:
    """Return a look with canonical keys and values, and without nulls. Errors name `source`."""
    if len(content) > MAX_BYTES:
        raise LuxarError(f"{source} is too large for a look: the limit is {MAX_BYTES >> 20} MB")
    try:
        raw = json.loads(content, object_pairs_hook=_reject_duplicates)
        return _parse_root(raw)
    except LuxarError as error:
        raise LuxarError(f"{source}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise LuxarError(f"{source} is not JSON: {error}") from error


def _reject_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    block: dict[str, Any] = {}
    for key, value in pairs:
        if block.setdefault(key, value) is not value and block[key] != value:
            raise LuxarError(f"{format_value(key)} is given twice, with different values")
    return block


def _parse_root(raw: object) -> dict[str, Any]:
    if not isinstance(raw, dict) or not any(_normalize_key(key) in _KEYS for key in raw):
        first_key = next(iter(raw), "") if isinstance(raw, dict) else ""
        suggestion = format_suggestion(first_key, _KEYS)
        raise LuxarError(f"it holds none of the settings of Luxar's viewer{suggestion}")
    look = _parse_block("the look", raw, _KEYS)
    for key, value in look.items():
        if key in SETTINGS:
            look[key] = _parse_setting(key, SETTINGS[key], _format_scalar(value))
        elif key == "camera":
            look[key] = _parse_camera(value)
        elif key == "dimensions":
            look[key] = _parse_dimensions(value)
        elif key in NESTED_KEYS and not isinstance(value, list):
            raise LuxarError(f"{key} is a list, not {format_value(value)}")
    return look


def _normalize_key(key: str) -> str:
    """Accept `Tone Mapping`, `tone-mapping` and `toneMapping` for `tone_mapping`."""
    return re.sub(r"[\s-]+|(?<=[a-z])(?=[A-Z])", "_", key.strip()).lower()


def _parse_block(name: str, raw: object, known_keys: Collection[str]) -> dict[str, Any]:
    if not isinstance(raw, dict):
        raise LuxarError(f"{name} is a JSON object, not {format_value(raw)}")
    block = _reject_duplicates([(_normalize_key(key), value) for key, value in raw.items()])
    for key in block:
        if key not in known_keys:
            raise LuxarError(
                f"{name} has no key {format_value(key)}{format_suggestion(key, known_keys)}"
            )
    return {key: value for key, value in block.items() if value is not None}


def _format_scalar(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)[:120]


def _parse_setting(key: str, setting: Setting, text: str) -> Any:
    if setting.is_color:
        return parse_color(key, text)
    if setting.choices:
        return parse_choice(key, text, {choice: choice for choice in setting.choices})
    if setting.limits is None:
        return parse_choice(key, text, BOOLEANS)
    number = parse_number(key, text, setting.limits)
    if not isinstance(setting.default, int):
        return number
    if not number.is_integer():
        raise LuxarError(f"{key} is a whole number, not {text!r}")
    return int(number)


def _parse_camera(raw: object) -> dict[str, Any]:
    camera = _parse_block("camera", raw, _CAMERA_KEYS)
    for key, value in camera.items():
        name, text = f"camera.{key}", _format_scalar(value)
        if key in ("position", "target", "up"):
            if not (isinstance(value, list) and len(value) == 3):
                raise LuxarError(f"{name} is a list of three numbers, not {format_value(value)}")
            camera[key] = [parse_number(name, _format_scalar(v), _FLOAT32_RANGE) for v in value]
        elif key == "fov":
            camera[key] = min(max(parse_number(name, text, (10, 170)), 10), 170)
        elif key == "fov_preset":
            camera[key] = parse_choice(name, text, {n: n for n in (*FOV_PRESETS, "Custom")})
        elif key == "view_axis":
            camera[key] = parse_choice(name, text, {n: n for n in ("xy", "xz", "yz")})
        elif key == "target_node":
            camera[key] = text
        else:
            camera[key] = parse_number(name, text, (1e-38, _FLOAT32_RANGE[1]))
    if not any(camera.get("up", [1])):
        raise LuxarError("camera.up must not be zero")
    if "target_node" not in camera and camera.get("position") == camera.get("target", [0, 0, 0]):
        raise LuxarError("camera.position must differ from camera.target")
    near, far = camera.get("near", CameraConfig.near), camera.get("far", CameraConfig.far)
    if far <= near:
        raise LuxarError(f"camera.far ({far:g}) must exceed camera.near ({near:g})")
    return camera


def _parse_dimensions(raw: object) -> dict[str, Any]:
    block = _parse_block("dimensions", raw, ("current_step", "selected_dimension"))
    name, positions = "dimensions.current_step", block.get("current_step", [])
    if not isinstance(positions, list):
        raise LuxarError(f"{name} is a list of numbers, not {format_value(positions)}")
    block["current_step"] = [
        None if value is None else parse_number(name, _format_scalar(value), (-math.inf, math.inf))
        for value in positions
    ]
    return block
