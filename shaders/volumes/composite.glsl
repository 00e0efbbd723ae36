// Combines the output of blend.glsl with what lies behind it, and with the translucent elements
// inside it. With ELEMENTS but no SPLIT, those are in front of the volumes' opaque surfaces.

#include "post/pixels.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D total_source if VOLUMES
#pragma sampler FLOAT_2D front_source if SPLIT
#pragma sampler FLOAT_2D elements if ELEMENTS
#pragma image RGBA32F READ_WRITE color_target
#pragma uniform VEC4 background
#pragma uniform INT has_color

void main()
{
    if (BEYOND(PIXEL, imageSize(color_target))) {
        return;
    }
    vec4 color = background;
    if (has_color != 0) {
        color = imageLoad(color_target, PIXEL);
    }
#if VOLUMES
    vec4 total = texelFetch(total_source, PIXEL, 0);
    color = vec4(total.rgb, 1.0 - total.a) + total.a * color;
#endif
#if ELEMENTS
    vec4 front = vec4(0.0, 0.0, 0.0, 1.0), element = texelFetch(elements, PIXEL, 0);
#if SPLIT
    front = texelFetch(front_source, PIXEL, 0);
#endif
    vec4 front_layer = vec4(front.rgb, 1.0 - front.a);
    color = front_layer + front.a * element + (1.0 - element.a) * (color - front_layer);
#endif
    imageStore(color_target, PIXEL, color);
}
