// Converts the colour target between linear and sRGB-encoded values (encoded_blending.py).

#include "post/srgb.glsl"
#pragma workgroup 32 8
#pragma uniform INT is_encoding
#pragma image RGBA32F READ_WRITE color_target

void main()
{
    ivec2 pixel = ivec2(gl_GlobalInvocationID.xy);
    if (all(lessThan(pixel, imageSize(color_target)))) {
        vec4 color = imageLoad(color_target, pixel);
        color.rgb = is_encoding != 0 ? srgb_encode(color.rgb) : srgb_decode(color.rgb);
        imageStore(color_target, pixel, color);
    }
}
