import dataclasses
from pathlib import Path

import luxar
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from luxar_blender.core import viewer_config
from luxar_blender.core.camera_config import CameraConfig
from luxar_blender.core.viewer_config import SETTINGS, ViewerConfig


def get_field_names(dataclass_type):
    return {field.name for field in dataclasses.fields(dataclass_type)}


def test_every_upstream_key_is_handled_exactly_once():
    handled_keys = [*SETTINGS, *viewer_config.NESTED_KEYS, *viewer_config.PASSTHROUGH_KEYS]
    assert sorted(handled_keys) == sorted(get_field_names(luxar.ViewerConfig))
    assert get_field_names(CameraConfig) | {"fov_preset"} == get_field_names(luxar.CameraConfig)


@pytest.mark.parametrize("key", SETTINGS)
def test_luxar_accepts_our_defaults_and_choices(key):
    for value in (SETTINGS[key].default, *SETTINGS[key].choices):
        serialized = luxar.ViewerConfig(**{key: value}).to_dict()
        assert viewer_config.parse_authored_settings(serialized) == {key: value}


@pytest.mark.parametrize(
    "attributes",
    [
        None,
        {"exposure": 10.5},
        {"exposure": "1"},
        {"exposure": True},
        {"exposure": float("nan")},
        {"bloom_enabled": 1},
        {"bloom_levels": 13},
        {"tone_mapping": "Filmic"},
        {"background_color": "red"},
        {"theme": "dark"},
    ],
)
def test_invalid_values_revert_to_the_default(attributes):
    assert ViewerConfig.from_attributes(attributes) == ViewerConfig()


def test_cinematic_mode_fills_only_what_is_not_authored():
    raw = {"cinematic_mode": True, "vignette_enabled": False, "bloom_strength": 0.25}
    config = ViewerConfig.from_attributes(raw)
    assert config.bloom_enabled and config.chromatic_lens_distortion_x == -0.05
    assert not config.vignette_enabled and config.bloom_strength == 0.25
    assert not ViewerConfig.from_attributes(raw | {"cinematic_mode": False}).bloom_enabled


@pytest.mark.parametrize(
    ("camera", "fov"),
    [
        ({}, 63),
        ({"fov_preset": "135mm Tele"}, 18),
        ({"fov_preset": "35mm", "fov": 20}, 20),
        ({"fov": 47.5}, 47),
    ],
)
def test_field_of_view_prefers_a_number_then_a_preset(camera, fov):
    assert CameraConfig.from_attributes({"cinematic_mode": True, "camera": camera}).fov == fov


def test_camera_update_applies_only_valid_keys():
    start = CameraConfig(position=(1, 2, 3), target_node="cells", zoom=2)
    updated = start.with_overrides(
        {"target": [0, 1, 0], "up": [0, 0, 0], "fov": 175, "position": [1]}
    )
    assert updated == CameraConfig(position=(1, 2, 3), target=(0, 1, 0), zoom=2)


def test_colours_round_trip_through_linear_space():
    for byte in range(256):
        text = f"#{byte:02x}80ff"
        assert viewer_config.linear_to_hex(viewer_config.hex_to_linear(text)) == text
    assert viewer_config.hex_to_linear("#0080ff") == pytest.approx((0, 0.21586, 1), abs=1e-5)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=7), st.lists
)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.dictionaries(st.sampled_from(list(SETTINGS)), JSON),
    st.dictionaries(st.sampled_from(sorted(get_field_names(luxar.CameraConfig))), JSON),
)
def test_any_json_gives_valid_settings(flat, camera):
    config = ViewerConfig.from_attributes(flat)
    assert viewer_config.parse_authored_settings(vars(config)) == vars(config)
    camera_config = CameraConfig.from_attributes({"camera": camera})
    assert 0 < camera_config.near < camera_config.far and isinstance(
        camera_config.target_node, str | None
    )


def test_the_manual_has_every_key_with_its_default_and_range():
    manual = (Path(__file__).parents[2] / "docs" / "viewer-config.md").read_text("utf-8")
    assert all(f"`{key}`" in manual for key in get_field_names(luxar.ViewerConfig))
    for key, setting in SETTINGS.items():
        if setting.limits:
            assert (
                "| `{}` | {:g} | {:g} to {:g} |".format(key, setting.default, *setting.limits)
                in manual
            )
        assert all(f"`{choice}`" in manual for choice in setting.choices)
