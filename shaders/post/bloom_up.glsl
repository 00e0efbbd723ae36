// Adds the blurred sum of all coarser levels to a level of the bloom pyramid.

#include "post/pixels.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D level
#pragma sampler FLOAT_2D coarser
#pragma image RGBA32F WRITE target
#pragma uniform FLOAT radius

void main()
{
    if (BEYOND(PIXEL, imageSize(target))) {
        return;
    }
    vec2 uv = (vec2(PIXEL) + 0.5) / vec2(imageSize(target));
    vec3 offset = vec3(radius / vec2(textureSize(coarser, 0)), 0.0);
    vec4 neighbor_sum = textureLod(coarser, uv - offset.xz, 0.0) +
                        textureLod(coarser, uv + offset.xz, 0.0) +
                        textureLod(coarser, uv - offset.zy, 0.0) +
                        textureLod(coarser, uv + offset.zy, 0.0);
    vec4 blurred = 0.5 * textureLod(coarser, uv, 0.0) + 0.125 * neighbor_sum;
    imageStore(target, PIXEL, texelFetch(level, PIXEL, 0) + blurred);
}
