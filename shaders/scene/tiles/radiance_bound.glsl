// An upper bound on the radiance of a batch's elements: their colour divided by their coverage.
// It bounds the light that a nearly opaque pixel can still receive from behind.
//
// Texel i of `radiance_levels` equals `draw_id` if an element exceeds 2^i. That needs neither
// atomics nor clearing.

#include "sort/array.glsl"
#pragma uniform INT draw_id
#pragma image R32UI READ_WRITE radiance_levels

#define RADIANCE_LEVELS 16

bool is_level_exceeded(int level)
{
    return imageLoad(radiance_levels, to_scratch_texel(level)).x == uint(draw_id);
}

// `layer` is an element's layer at its centre, where its radiance is highest.
void record_radiance(vec4 layer)
{
    float radiance = max(layer.r, max(layer.g, layer.b)) / max(layer.a, 1e-30);
    int level = min((floatBitsToInt(radiance) >> 23) - 127, RADIANCE_LEVELS - 1);
    if (radiance > 1.0 && !is_level_exceeded(level)) {
        imageStore(radiance_levels, to_scratch_texel(level), uvec4(draw_id));
    }
}

float load_radiance_bound()
{
    float bound = 1.0;
    for (int level = 0; level < RADIANCE_LEVELS; level++) {
        bound = is_level_exceeded(level) ? float(2 << level) : bound;
    }
    return is_level_exceeded(RADIANCE_LEVELS - 1) ? 3e38 : bound;
}
