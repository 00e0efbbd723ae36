import bpy
import numpy as np
import pytest
from scipy import ndimage
from support.blender import get_depsgraph, import_store, render_rgb, render_with_operator

from luxar_blender.blender.tools.assign import assign_setting
from luxar_blender.errors import LuxarError


def test_filter_stack_and_filters_string_stay_in_sync(scene):
    assign_setting(scene, "filters", "box:7, median")
    stack = scene.luxar.filter_stack
    assert [(step.kind, step.radius) for step in stack] == [("box", 7), ("median", 1)]
    bpy.ops.luxar.add_filter(kind="atrous")
    bpy.ops.luxar.raise_filter(index=2)
    assert scene.luxar.filters == "box:7,atrous:16,median:1"
    stack[0].kind, stack[1].enabled = "median", False
    bpy.ops.luxar.remove_filter(index=2)
    assert scene.luxar.filters == "median:5"


def test_invalid_filters_string_raises_and_changes_nothing(scene):
    assign_setting(scene, "filters", "box")
    with pytest.raises(LuxarError, match="unknown filter 'sharpen'"):
        assign_setting(scene, "filters", "median,sharpen")
    assert scene.luxar.filters == "box:4"


def test_the_settings_are_saved(scene, tmp_path):
    scene.luxar.filters, scene.luxar.compare_mode = "gaussian:3,bilateral:8", "look"
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
    settings = bpy.context.scene.luxar
    assert (settings.filters, settings.compare_mode) == ("gaussian:3,bilateral:8", "look")


@pytest.mark.gpu
def test_filters_apply_to_renders_and_can_be_keyframed(scene, four_kinds):
    from luxar_blender.blender.rendering.final import FinalRenderer

    import_store(four_kinds)
    baseline = FinalRenderer().render(get_depsgraph()).read_hdr()
    scene.luxar.filters = "box:1"
    for frame in (1, 3):
        scene.luxar.filter_stack[0].radius = frame
        scene.luxar.filter_stack[0].keyframe_insert("radius", frame=frame)
    for frame in (1, 3):
        scene.frame_set(frame)
        expected = ndimage.uniform_filter(baseline, 2 * frame + 1, mode="nearest", axes=(0, 1))
        np.testing.assert_allclose(
            FinalRenderer().render(get_depsgraph()).read_hdr(), expected, atol=1e-5
        )


@pytest.mark.gpu
def test_f12_is_inverted(scene, four_kinds, tmp_path):
    import_store(four_kinds)
    baseline = render_rgb()
    assign_setting(scene, "invert_enabled", "true")
    assign_setting(scene, "invert_keep_hues", "false")
    assert abs(render_with_operator(tmp_path).astype(int) + baseline - 255).max() <= 1


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["filters", "look"])
def test_comparison_split_requires_compare_in_render(scene, four_kinds, mode):
    import_store(four_kinds)
    settings, stored = scene.luxar, render_rgb()
    if mode == "look":
        settings.exposure, settings.background_color = 2, (0.1, 0, 0)
        scene.objects["group"].luxar.gamma = 2
        scene.objects["gsplats"].luxar.window_max = 0.3
    settings.filters, settings.compare_mode = "box:2", mode
    edited = render_rgb()
    settings.compare_enabled = True
    assert np.array_equal(render_rgb(), edited)
    settings.compare_in_render = True
    split = render_rgb()
    assert np.array_equal(split[:, :47], stored[:, :47])
    assert np.array_equal(split[:, 49:], edited[:, 49:])
    assert not np.array_equal(edited[:, :47], stored[:, :47])
