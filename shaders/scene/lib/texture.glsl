// Samples a mesh's texture. Blender's Python API has no mipmaps, so the levels are concatenated in
// one array (mesh_textures.py) and filtered here: trilinear, with up to eight anisotropic taps.

#include "scene/lib/loops.glsl"
#pragma sampler FLOAT_2D texels

vec4 fetch_texel(int index)
{
    return texelFetch(texels, to_texel(index), 0);
}

// Repeats or clamps each coordinate to [0, 1].
vec2 wrap_uv(vec2 uv, ivec2 repeats)
{
    return mix(clamp(uv, 0.0, 1.0), fract(uv), vec2(repeats));
}

// A level is its width, its height and its first texel.
ivec3 get_next_mip(ivec3 level)
{
    return ivec3(max(level.xy / 2, ivec2(1)), level.z + level.x * level.y);
}

vec4 sample_bilinear(vec2 uv, ivec3 level, ivec2 repeats)
{
    ivec2 size = level.xy;
    vec2 coordinate = wrap_uv(uv, repeats) * vec2(size) - 0.5, fraction = fract(coordinate);
    // Coordinates beyond the edge wrap around or are clamped.
    ivec2 low = ivec2(floor(coordinate)), high = low + 1, period = size * repeats;
    low = max(low + period * ivec2(lessThan(low, ivec2(0))), ivec2(0));
    high = min(high - period * ivec2(equal(high, size)), size - 1);
    ivec2 rows = level.z + ivec2(low.y, high.y) * size.x;
    return mix(mix(fetch_texel(rows.x + low.x), fetch_texel(rows.x + high.x), fraction.x),
               mix(fetch_texel(rows.y + low.x), fetch_texel(rows.y + high.x), fraction.x),
               fraction.y);
}

// `uv_x` and `uv_y` are the screen-space derivatives of uv. `texture_layout` is the first texel;
// the width; and height << 7 | level count (0 for nearest) << 2 | repeat v << 1 | repeat u.
vec4 sample_texture(ivec3 texture_layout, vec2 uv, vec2 uv_x, vec2 uv_y)
{
    ivec3 level = ivec3(texture_layout.y, texture_layout.z >> 7, texture_layout.x);
    ivec2 repeats = ivec2(texture_layout.z, texture_layout.z >> 1) & 1;
    int level_count = (texture_layout.z >> 2) & 31;
    vec2 size = vec2(level.xy);
    if (level_count == 0) {
        ivec2 coordinate = min(ivec2(wrap_uv(uv, repeats) * size), level.xy - 1);
        return fetch_texel(level.z + coordinate.y * level.x + coordinate.x);
    }
    float length_x = length(uv_x * size), length_y = length(uv_y * size);
    float longest = max(length_x, length_y);
    float taps = clamp(ceil(longest / max(min(length_x, length_y), 1.0)), 1.0, 8.0);
    float lod = min(log2(max(longest / taps, 1.0)), float(level_count - 1));
    vec2 major_axis = length_x > length_y ? uv_x : uv_y;

    for (int i = 0; i < int(lod); i++) {
        level = get_next_mip(level);
    }
    // Two levels, or only one where the texture is magnified.
    vec4 sum = vec4(0.0);
    for (float mip = floor(lod); mip <= ceil(lod); mip++) {
        for (float tap = 0.5; tap < taps; tap++) {
            vec2 tap_uv = uv + major_axis * (tap / taps - 0.5);
            sum += (1.0 - abs(mip - lod)) * sample_bilinear(tap_uv, level, repeats);
            BREAK_UNLESS(tap + 1.0 < taps)
        }
        level = get_next_mip(level);
        BREAK_UNLESS(mip < lod)
    }
    return sum / taps;
}
