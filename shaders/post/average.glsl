// Adds the weighted source to a running sum over frames; FIRST initialises the sum.

#include "post/pixels.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D source
#pragma image RGBA32F READ_WRITE total
#pragma uniform FLOAT weight

void main()
{
    if (BEYOND(PIXEL, imageSize(total))) {
        return;
    }
    vec4 sum = weight * texelFetch(source, PIXEL, 0);
#if !FIRST
    sum += imageLoad(total, PIXEL);
#endif
    imageStore(total, PIXEL, sum);
}
