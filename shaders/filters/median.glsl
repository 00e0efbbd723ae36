// The median of each channel over a square, with clamped edges.
//
// Mogensen's method needs no array, so it supports any radius: split the range of the candidates
// in the middle, count, and keep the half that holds the median, until one value is left.

#include "post/bands.glsl"
#include "post/finite.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D source
#pragma image RGBA32F WRITE target
#pragma uniform INT radius
#pragma uniform INT stride

#define FLOAT_MAX vec4(3.4028234e38)

vec4 fetch_tap(int x, int y)
{
    return zero_non_finite(FETCH_CLAMPED(source, PIXEL + stride * ivec2(x, y)));
}

void main()
{
    if (BEYOND(PIXEL, imageSize(target))) {
        return;
    }
    vec4 low = FLOAT_MAX, high = -FLOAT_MAX;
    for (int y = -radius; y <= radius; y++) {
        for (int x = -radius; x <= radius; x++) {
            vec4 value = fetch_tap(x, y);
            low = min(low, value);
            high = max(high, value);
        }
    }
    int count = (2 * radius + 1) * (2 * radius + 1);
    // Each iteration removes at least one candidate.
    for (int iteration = 0; iteration < count && any(lessThan(low, high)); iteration++) {
        vec4 middle = 0.5 * low + 0.5 * high;
        // Between neighbouring floats the middle may round up, and would then split nothing.
        middle = mix(low, middle, lessThan(middle, high));
        vec4 below_count = vec4(0.0), max_below = low, min_above = high;
        for (int y = -radius; y <= radius; y++) {
            for (int x = -radius; x <= radius; x++) {
                vec4 value = fetch_tap(x, y);
                bvec4 is_below = lessThanEqual(value, middle);
                below_count += vec4(is_below);
                max_below = mix(max_below, max(max_below, value), is_below);
                min_above = mix(min(min_above, value), min_above, is_below);
            }
        }
        bvec4 in_lower_half = greaterThan(below_count, vec4(0.5 * float(count)));
        low = mix(min_above, low, in_lower_half);
        high = mix(high, max_below, in_lower_half);
    }
    imageStore(target, PIXEL, low);
}
