// The sRGB transfer function (IEC 61966-2-1), for values in [0, 1].

// The output of draw handlers skips the view transform, and Blender encodes it with this power.
#define OVERLAY_GAMMA 2.2

vec3 srgb_encode(vec3 color)
{
    vec3 curve = 1.055 * pow(color, vec3(1.0 / 2.4)) - 0.055;
    return mix(curve, 12.92 * color, lessThanEqual(color, vec3(0.0031308)));
}

vec3 srgb_decode(vec3 value)
{
    vec3 curve = pow((value + 0.055) / 1.055, vec3(2.4));
    return mix(curve, value / 12.92, lessThanEqual(value, vec3(0.04045)));
}
