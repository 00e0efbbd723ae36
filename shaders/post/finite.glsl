// Guards against NaN and infinity. They test bits, because drivers may optimise isnan() away.

// The largest half float, which is the range of the HDR buffer in Luxar's viewer.
#define HALF_MAX 65504.0

bvec4 is_finite(vec4 value)
{
    return lessThan(floatBitsToUint(value) & uvec4(0x7fffffffu), uvec4(0x7f800000u));
}

// One test for a whole pixel: finite, and under 1e15 so that its square is too.
bool is_usable(vec4 value)
{
    return (floatBitsToUint(dot(abs(value), vec4(1.0))) & 0x7fffffffu) < 0x58635fa9u;
}

// For passes that spread a pixel over its neighbours.
vec4 zero_non_finite(vec4 value)
{
    return mix(vec4(0.0), value, is_finite(value));
}

// For per-pixel passes: infinity is displayed as white, and NaN as black.
vec4 clamp_to_half_range(vec4 value)
{
    bvec4 positive = lessThanEqual(floatBitsToUint(value), uvec4(0x7f800000u));
    return mix(vec4(0.0), min(value, vec4(HALF_MAX)), positive);
}
