// Composites a split screen with its divider, then annotations, over a display image.

#include "post/pixels.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D source
#pragma sampler FLOAT_2D left_source if SPLIT
#pragma sampler FLOAT_2D annotations if ANNOTATED
#pragma image RGBA32F WRITE target
#pragma uniform VEC2 divider if SPLIT   // in target pixels

void main()
{
    if (BEYOND(PIXEL, imageSize(target))) {
        return;
    }
    vec4 color = texelFetch(source, PIXEL, 0);
#if SPLIT
    float divider_distance = float(PIXEL.x) + 0.5 - divider.centre;
    color = divider_distance < 0.0 ? texelFetch(left_source, PIXEL, 0) : color;
    // Mid grey is visible on both black and white.
    color = abs(divider_distance) < divider.half_width ? vec4(0.6, 0.6, 0.6, 1.0) : color;
#endif
#if ANNOTATED
    vec4 annotation = texelFetch(annotations, PIXEL, 0);
    color = annotation + (1.0 - annotation.a) * color;
#endif
    imageStore(target, PIXEL, color);
}
