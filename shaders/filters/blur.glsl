// One axis of a box or GAUSSIAN blur, with clamped edges.
//
// An invocation writes four adjacent pixels in one loop, which saves up to three fetches
// in four. A sliding sum would save more, but a bright pixel would leave its rounding error in
// the dark ones after it.

#include "post/bands.glsl"
#include "post/finite.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D source
#pragma image RGBA32F WRITE target
#pragma uniform IVEC2 axis
#pragma uniform INT radius
#pragma uniform FLOAT sigma if GAUSSIAN

void main()
{
    ivec2 first = PIXEL * (1 + 3 * axis);
    if (BEYOND(first, imageSize(target))) {
        return;
    }
    mat4 sums = mat4(0.0);
    vec4 weight_sums = vec4(0.0);
    for (int tap = -radius; tap <= radius + 3; tap++) {
        vec4 color = zero_non_finite(FETCH_CLAMPED(source, first + tap * axis));
        vec4 distances = abs(float(tap) - vec4(0.0, 1.0, 2.0, 3.0));
        vec4 weights = step(distances, vec4(float(radius)));
#if GAUSSIAN
        weights *= exp(distances * distances * (-0.5 / (sigma * sigma)));
#endif
        sums += mat4(color * weights.x, color * weights.y, color * weights.z, color * weights.w);
        weight_sums += weights;
    }
    for (int i = 0; i < 4; i++) {
        if (!BEYOND(first + i * axis, imageSize(target))) {
            imageStore(target, first + i * axis, sums[i] / weight_sums[i]);
        }
    }
}
