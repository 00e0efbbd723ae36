"""The properties of `Object.luxar` that apply to volumes. An unset one is inherited."""

from bpy.props import EnumProperty, FloatProperty

from .inherited import define_inherited

_PROJECTION_ITEMS = (
    ("max", "Maximum", "The brightest value along each ray", 0),
    ("min", "Minimum", "The darkest value along each ray", 1),
    ("mean", "Mean", "The mean value along each ray", 2),
    ("volumetric", "Volumetric", "Voxels emit light and absorb what lies behind them", 3),
    ("isosurface", "Isosurface", "The shaded surface at one value", 4),
    ("slice", "Slice", "One plane, at any angle", 5),
)
_INTERPOLATION_ITEMS = (
    ("linear", "Linear", "Interpolate between voxels", 0),
    ("nearest", "Nearest", "Show each voxel as a box", 1),
)


VOLUME_PROPERTIES = {
    **define_inherited(
        EnumProperty,
        "projection",
        "Projection",
        description="How the voxels along a ray become a colour",
        items=_PROJECTION_ITEMS,
    ),
    **define_inherited(
        EnumProperty,
        "interpolation",
        "Interpolation",
        description="How values between voxel centres are found. Labels are always nearest",
        items=_INTERPOLATION_ITEMS,
    ),
    **define_inherited(
        FloatProperty,
        "iso_level",
        "Level",
        lambda settings: (settings.window_min + settings.window_max) / 2,
        description="The value on the isosurface. Unset, it is the middle of the window",
        precision=4,
    ),
    **define_inherited(
        FloatProperty,
        "slice_position",
        "Position",
        description="Where the slice lies, from the first plane to the last",
        default=0.5,
        min=0,
        max=1,
        subtype="FACTOR",
    ),
    **define_inherited(
        FloatProperty,
        "slice_tilt",
        "Tilt",
        description="The angle from the z axis to the slice's normal, in degrees",
        soft_min=-180,
        soft_max=180,
        step=100,
    ),
    **define_inherited(
        FloatProperty,
        "slice_azimuth",
        "Azimuth",
        description="The direction of the tilt, in degrees from the x axis towards the y axis",
        soft_min=-180,
        soft_max=180,
        step=100,
    ),
}
