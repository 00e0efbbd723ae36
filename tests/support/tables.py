"""Writes small tables, lineages and neurons."""

import numpy as np
import zarr

from luxar_blender.store.opening import open_source

TRACKS_CSV = """track_id,t,z,y,x,speed
1,0,1.5,10.25,1020.5,0.5
2,0,2.5,30.5,1040,
1,1,1.5,12.25,1022.5,1.5
2,1,2.5,28.5,1041,2.5
1,2,1.75,14.25,1024.5,3.5
"""
LOCALIZATIONS_CSV = """"id","frame","x [nm]","y [nm]","intensity [photon]","uncertainty [nm]"
1,1,100.5,200.5,300,10
2,2,500.5,200.5,900,20
3,9,300.5,600.5,600,10
"""
SWC = """# id type x y z radius parent
1 1 0 0 0 4 -1
3 3 20 5 1 1 2
2 3 10 0 1 2 1
4 3 20 -5 2 1 2
9 3 40 0 0 1 -1
"""
_SPOT = (
    '<Spot ID="{}" name="{}" FRAME="{}" POSITION_T="{}" POSITION_X="{}" POSITION_Y="2" '
    'POSITION_Z="0" RADIUS="1"/>'
)
_SPOTS = [
    (7, "P0", 0, 0, 5),
    (8, "AB", 1, 2, 3),
    (9, "P1", 1, 2, 8),
    (4, "a", 0, 0, 20),
    (5, "b", 1, 2, 21),
]
TRACKMATE_XML = f"""<?xml version="1.0" encoding="UTF-8"?>
<TrackMate version="7.14.0"><Model spatialunits="micron" timeunits="min">
<FeatureDeclarations><SpotFeatures>
<Feature feature="FRAME"/><Feature feature="POSITION_T"/><Feature feature="RADIUS"/>
</SpotFeatures><TrackFeatures><Feature feature="SPLITS"/></TrackFeatures></FeatureDeclarations>
<AllSpots><SpotsInFrame>{"".join(_SPOT.format(*spot) for spot in _SPOTS)}</SpotsInFrame></AllSpots>
<AllTracks><Track TRACK_ID="0">
<Edge SPOT_SOURCE_ID="7" SPOT_TARGET_ID="8" SPEED="1"/>\
<Edge SPOT_SOURCE_ID="9" SPOT_TARGET_ID="7"/>
</Track><Track TRACK_ID="1"><Edge SPOT_SOURCE_ID="4" SPOT_TARGET_ID="5"/></Track></AllTracks>
<FilteredTracks><TrackID TRACK_ID="0"/></FilteredTracks></Model></TrackMate>
"""


def write_text(path, text):
    path.write_text(text, "utf-8", newline="")
    return path


def open_text(directory, text, name="table.csv", columns=""):
    return open_source(write_text(directory / name, text), columns=columns)


def write_geff(path, zarr_format=3, edges=((10, 20), (10, 30)), **metadata):
    """Write a division: node 10 at time 0 becomes 20 and 30 at time 5."""
    axes = [{"name": "time", "type": "time", "unit": "minute"}] + [
        {"name": name, "type": "space", "unit": "pixel", "scale": 0.5, "scaled_unit": "micrometer"}
        for name in ("row", "column")
    ]
    geff = {"geff_version": "1.1", "directed": True, "axes": axes, **metadata}
    group = zarr.open_group(path, mode="w", zarr_format=zarr_format, attributes={"geff": geff})
    properties = {"time": [5, 0, 5], "row": [2.0, 4, 6], "column": [6.0, 10, 16], "area": [1, 9, 3]}
    arrays = {f"nodes/props/{name}/values": values for name, values in properties.items()}
    arrays |= {"nodes/ids": [20, 10, 30], "nodes/props/area/missing": [False, True, False]}
    for key, values in (arrays | {"edges/ids": np.reshape(edges, (-1, 2))}).items():
        group.create_array(key, data=np.asarray(values))
    return path


def read_segments(source, node="tracks", **position):
    """Return the sorted pairs of x coordinates of a slice's segments."""
    lines = source.read(source.nodes[node], source.slice(position))
    return sorted(lines.positions[lines.segments, 0].tolist())
