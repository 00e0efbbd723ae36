"""Writes image stacks with zarr, and opens them as volumes."""

import numpy as np
import zarr

from luxar_blender.store.opening import open_source

AXIS_TYPES = {"t": "time", "c": "channel"}


def make_voxels(shape, dtype="u2", seed=0, high=1000):
    return np.random.default_rng(seed).integers(0, high, shape).astype(dtype)


def write_ome_zarr(
    path, levels, axes="zyx", scales=None, version="0.5", unit="micrometer", extra=None, **options
):
    """Write arrays from fine to coarse. `extra` is added to the OME attributes."""
    levels = levels if isinstance(levels, list) else [levels]
    group = zarr.open_group(path, mode="w", zarr_format=3 if version >= "0.5" else 2)
    datasets = []
    for index, voxels in enumerate(levels):
        group.create_array(f"s{index}", data=voxels, **options)
        factors = np.divide(levels[0].shape, voxels.shape)
        scale = factors * (1 if scales is None else scales)
        transforms = [
            {"type": "scale", "scale": scale.tolist()},
            {"type": "translation", "translation": ((scale - scale / factors) / 2).tolist()},
        ]
        datasets.append({"path": f"s{index}", "coordinateTransformations": transforms})
    entries = [{"name": name, "type": AXIS_TYPES.get(name, "space")} for name in axes]
    for entry in entries:
        if entry["type"] == "space" and unit:
            entry["unit"] = unit
    metadata = {"multiscales": [{"axes": entries, "datasets": datasets}], **(extra or {})}
    group.attrs.update({"ome": {"version": version, **metadata}} if version >= "0.5" else metadata)
    return path


def describe_channels(*windows, colors=("FFFFFF",)):
    """Return the `omero` attribute for channels with these windows."""
    channels = [
        {"label": f"c{index}", "color": color, "window": {"start": low, "end": high}}
        for index, ((low, high), color) in enumerate(zip(windows, colors, strict=True))
    ]
    return {"omero": {"channels": channels}}


def read_level(level):
    voxels = np.empty(level.shape[::-1], level.dtype)
    level.read_box(((0, 0, 0), level.shape), voxels)
    return voxels


def read_channel(source, index=0, displayed=None, **position):
    """Return a channel's finest level, indexed z, y, x. `source` may be a path."""
    source = source if hasattr(source, "nodes") else open_source(source)
    volume = source.read(source.root.children[index], source.slice(position, displayed))
    return read_level(volume.levels[0])
