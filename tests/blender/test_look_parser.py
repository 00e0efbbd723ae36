"""Look parsing accepts spelling variants and applies a look atomically."""

import json

import pytest
from support import stores
from support.blender import import_store

from luxar_blender.blender.tools.assign import assign_settings
from luxar_blender.blender.tools.looks import apply_look
from luxar_blender.errors import LuxarError


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return stores.write_time_lapse(tmp_path_factory.mktemp("stores") / "a.luxar.zarr", count=20)


@pytest.mark.parametrize(
    "look, key, expected",
    [
        ({"tone_mapping": "AGX"}, "tone_mapping", "AgX"),
        ({" Tone Mapping": " AgX "}, "tone_mapping", "AgX"),
        ({"exposure": "0.5"}, "exposure", 0.5),
        ({"exposure": " −1.5e0"}, "exposure", -1.5),
        ({"bloomEnabled": "TRUE"}, "bloom_enabled", True),
        ({"bloom_levels": "3.0"}, "bloom_levels", 3),
        ({"background_color": "FF8000 "}, "background_color", "#ff8000"),
        ({"chromatic_lens_principal_point_x": -0.5}, "chromatic_lens_principal_point_x", -0.5),
        ({"exposure": 1, "camera": {"fov": "30", "fov_preset": "Custom"}}, "exposure", 1),
    ],
)
def test_spellings_are_accepted(scene, store, look, key, expected):
    import_store(store)
    assert apply_look(scene, json.dumps(look), "look.json") == []
    assert getattr(scene.luxar.get_viewer_config(), key) == expected


@pytest.mark.parametrize(
    "members, message",
    [
        ('"exposur": 1', "did you mean 'exposure'"),
        ('"exposure": 11', "-10 to 10"),
        ('"exposure": "0,5"', "'0,5'"),
        ('"exposure": true', "number"),
        ('"exposure": NaN', "number"),
        ('"exposure": 1, "exposure": 2', "twice"),
        ('"bloom_levels": 2.5', "whole number"),
        ('"tone_mapping": "Filmic"', "AgX"),
        ('"camera": [1, 2, 3]', "JSON object"),
        ('"camera": {"postion": [1, 2, 3]}', "did you mean 'position'"),
        ('"camera": {"position": [1, 2]}', "three numbers"),
        ('"camera": {"position": [1, 2, 3], "target": [1, 2, 3]}', "must differ"),
        ('"camera": {"up": [0, 0, 0]}', "zero"),
        ('"camera": {"fov": 5}', "10 to 170"),
        ('"camera": {"near": 5, "far": 2}', "must exceed"),
        ('"camera": {"target_node": "pionts"}', "did you mean 'points'"),
        ('"dimensions": {"current_step": [0, 0, 0, 99]}', "outside its range"),
        ('"dimensions": {"current_step": 2}', "list of numbers"),
    ],
)
def test_invalid_look_changes_nothing(scene, store, members, message):
    import_store(store)
    expected = scene.luxar.get_viewer_config(), scene.luxar.get_positions(), scene.camera
    with pytest.raises(LuxarError, match=f"look.json.*{message}"):
        apply_look(scene, f'{{"global_gamma": 2, {members}}}', "look.json")
    assert (scene.luxar.get_viewer_config(), scene.luxar.get_positions(), scene.camera) == expected


def test_look_does_not_reset_an_earlier_assignment(scene, store, tmp_path):
    import_store(store)
    (path := tmp_path / "look.json").write_text('{"global_gamma": 2}')
    assign_settings(scene, [("exposure", "1"), ("look", str(path))])
    assert (scene.luxar.exposure, scene.luxar.global_gamma) == (1, 2)
