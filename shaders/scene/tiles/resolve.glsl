// Blends the atomic accumulator into the colour target, and zeroes it for the next batch.

#include "scene/lib/camera.glsl"
#include "scene/lib/blend.glsl"
#include "scene/tiles/atomic_accumulator.glsl"
#pragma workgroup 32 8
#pragma image RGBA32F READ_WRITE color_target

uvec3 load_and_clear_planes(int pixel_index, int first)
{
    uvec3 words = uvec3(imageLoad(accumulator, get_plane_texel(pixel_index, first)).x,
                        imageLoad(accumulator, get_plane_texel(pixel_index, first + 1)).x,
                        imageLoad(accumulator, get_plane_texel(pixel_index, first + 2)).x);
    if (any(notEqual(words, uvec3(0u)))) {
        for (int plane = first; plane < first + 3; plane++) {
            imageStore(accumulator, get_plane_texel(pixel_index, plane), uvec4(0u));
        }
    }
    return words;
}

void main()
{
    ivec2 pixel = ivec2(gl_GlobalInvocationID.xy);
    if (any(greaterThanEqual(pixel, ivec2(camera.image.window_size)))) {
        return;
    }
#if BLEND == BLEND_MAX
    vec3 color = uintBitsToFloat(load_and_clear_planes(get_pixel_index(pixel), 0));
#else
    vec3 color = vec3(load_and_clear_planes(get_pixel_index(pixel), 0)) / STEPS_PER_UNIT +
                 vec3(load_and_clear_planes(get_pixel_index(pixel), 3)) * UNITS_PER_CARRY;
#endif
    if (any(greaterThan(color, vec3(0.0)))) {
        imageStore(color_target, pixel, blend_layers(imageLoad(color_target, pixel),
                                                     vec4(color, 0.0)));
    }
}
