"""Overrides of the device profile."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch


@contextmanager
def override_profile(**changes):
    from luxar_blender.render.device import device_profile

    profile = replace(device_profile.get_current_profile(), **changes)
    with patch.object(device_profile, "get_current_profile", lambda: profile):
        yield


def force_hardware_raster():
    """Make the sprite path draw everything with the hardware rasteriser."""
    return override_profile(
        max_sprite_count=1 << 31,
        max_sprite_pixels=1 << 31,
        binned_mesh_modes=(),
        max_mixed_elements=0,
    )


@contextmanager
def record_binned_batches(predicate=lambda batch: True):
    """Yield a list of the batches that are drawn through tile lists and satisfy `predicate`."""
    from luxar_blender.render.raster import tiles

    batches, draw = [], tiles.TileRasterizer.draw

    def recording_draw(self, batch_index, batch, *args):
        batches.extend(filter(predicate, [batch]))
        draw(self, batch_index, batch, *args)

    with patch.object(tiles.TileRasterizer, "draw", recording_draw):
        yield batches


@contextmanager
def force_binned_meshes():
    """Use the data-centre profile. Yield a list of the tile-binned mesh batches."""
    from luxar_blender.render.device import device_profile

    with (
        patch.object(
            device_profile, "get_current_profile", lambda: device_profile.DATA_CENTRE_PROFILE
        ),
        record_binned_batches(lambda batch: batch.kind_defines["MESH"]) as batches,
    ):
        yield batches
