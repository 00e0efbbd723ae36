// Passes that need the mean and variance of each pixel's 7 x 7 neighbourhood. VARIANCE writes the
// variance for the edge-aware filter. ACCUMULATE clamps the history to mean ± k deviations and
// blends the current frame in. Out-of-bounds and non-finite pixels are excluded.
//
// An invocation writes a column of four pixels, which share their row sums.

#include "post/finite.glsl"
#include "post/pixels.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D source
#pragma sampler FLOAT_2D history if ACCUMULATE   // reprojected; alpha is negative if rejected
#pragma image RGBA32F WRITE target if ACCUMULATE
#pragma image R32F WRITE variances if VARIANCE
#pragma uniform INT stride
#pragma uniform FLOAT deviations if ACCUMULATE
#pragma uniform FLOAT weight if ACCUMULATE       // of the current frame

void write_result(ivec2 pixel, vec4 mean, vec4 variance)
{
#if VARIANCE
    imageStore(variances, pixel, vec4(variance.r + variance.g + variance.b));
#else
    vec4 current = texelFetch(source, pixel, 0);
    current = is_usable(current) ? current : mean;
    vec4 previous = texelFetch(history, pixel, 0);
    vec4 margin = deviations * sqrt(variance);
    // The range includes the pixel itself, or corners and thin features would fade into the mean.
    vec4 clamped = clamp(previous, min(mean - margin, current), max(mean + margin, current));
    vec4 blended = mix(clamped, current, weight);
    imageStore(target, pixel, previous.a < 0.0 ? current : blended);
#endif
}

void main()
{
    ivec2 first = COLUMN_BASE(stride), size = textureSize(source, 0);
    if (BEYOND(first, size)) {
        return;
    }
    mat4 sums = mat4(0.0), squares = mat4(0.0);
    vec4 counts = vec4(0.0);
    for (int y = -3; y <= 6; y++) {
        vec4 row_sum = vec4(0.0), row_squares = vec4(0.0);
        float row_count = 0.0;
        for (int x = -3; x <= 3; x++) {
            ivec2 requested = first + stride * ivec2(x, y);
            ivec2 pixel = clamp(requested, ivec2(0), size - 1);
            vec4 color = texelFetch(source, pixel, 0);
            bool usable = is_usable(color) && all(equal(pixel, requested));
            color = usable ? color : vec4(0.0);
            row_sum += color;
            row_squares += color * color;
            row_count += usable ? 1.0 : 0.0;
        }
        for (int i = 0; i < 4; i++) {
            float inside = abs(y - i) <= 3 ? 1.0 : 0.0;
            sums[i] += inside * row_sum;
            squares[i] += inside * row_squares;
            counts[i] += inside * row_count;
        }
    }
    for (int i = 0; i < 4; i++) {
        if (first.y + i * stride < size.y) {
            float count = max(counts[i], 1.0);
            vec4 mean = sums[i] / count;
            vec4 variance = max(squares[i] / count - mean * mean, vec4(0.0));
            write_result(first + ivec2(0, i * stride), mean, variance);
        }
    }
}
