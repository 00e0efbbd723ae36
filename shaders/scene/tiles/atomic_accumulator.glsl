// The accumulator that tiny elements are drawn into with atomics: six planes of integers.
//
// A sum is 64-bit fixed point in steps of 2^-24, the smallest half float, which the viewer uses.
// Integer addition is associative, so the result is deterministic. A maximum is a float's bits,
// which compare like integers. Planes 0 to 2 hold the low words of RGB, planes 3 to 5 the high.

#include "sort/array.glsl"
#pragma image R32UI READ_WRITE accumulator

#define STEPS_PER_UNIT 16777216.0
#define UNITS_PER_CARRY 256.0

int get_pixel_index(ivec2 pixel)
{
    return pixel.y * int(camera.image.window_size.x) + pixel.x;
}

ivec2 get_plane_texel(int pixel_index, int plane)
{
    ivec2 size = ivec2(camera.image.window_size);
    return to_scratch_texel(plane * size.x * size.y + pixel_index);
}
