// The next coarser level of the bloom pyramid: four bilinear samples, a 4 x 4 box for even sizes.

#include "post/pixels.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D source
#pragma image RGBA32F WRITE target

void main()
{
    if (BEYOND(PIXEL, imageSize(target))) {
        return;
    }
    vec2 low = vec2(PIXEL) / vec2(imageSize(target));
    vec2 high = vec2(PIXEL + 1) / vec2(imageSize(target));
    vec4 sum = textureLod(source, low, 0.0) + textureLod(source, vec2(high.x, low.y), 0.0) +
               textureLod(source, vec2(low.x, high.y), 0.0) + textureLod(source, high, 0.0);
    imageStore(target, PIXEL, 0.25 * sum);
}
