// Splits each pixel's eight holdout depth samples into a near and a far cluster (antialiasing.py).
// On a silhouette these are the object and its background.

#include "post/pixels.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D depth_0
#pragma sampler FLOAT_2D depth_1
#pragma sampler FLOAT_2D depth_2
#pragma sampler FLOAT_2D depth_3
#pragma sampler FLOAT_2D depth_4
#pragma sampler FLOAT_2D depth_5
#pragma sampler FLOAT_2D depth_6
#pragma sampler FLOAT_2D depth_7
#pragma image R32F WRITE min_depth
#pragma image R32F WRITE max_depth
#pragma image R32F WRITE near_fraction  // fraction of the samples in the near cluster

void main()
{
    if (BEYOND(PIXEL, imageSize(near_fraction))) {
        return;
    }
    vec4 a = vec4(texelFetch(depth_0, PIXEL, 0).x, texelFetch(depth_1, PIXEL, 0).x,
                  texelFetch(depth_2, PIXEL, 0).x, texelFetch(depth_3, PIXEL, 0).x);
    vec4 b = vec4(texelFetch(depth_4, PIXEL, 0).x, texelFetch(depth_5, PIXEL, 0).x,
                  texelFetch(depth_6, PIXEL, 0).x, texelFetch(depth_7, PIXEL, 0).x);
    vec4 minima = min(a, b), maxima = max(a, b);
    float low = min(smallest(minima.xyz), minima.w), high = max(largest(maxima.xyz), maxima.w);
    vec4 near_counts = step(a - low, high - a) + step(b - low, high - b);
    imageStore(min_depth, PIXEL, vec4(low));
    imageStore(max_depth, PIXEL, vec4(high));
    imageStore(near_fraction, PIXEL, vec4(dot(near_counts, vec4(0.125))));
}
