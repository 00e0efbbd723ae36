// Blends a display image into a running mean, in linear space. FIRST only copies.
// With LINEAR, the images are HDR and not sRGB-encoded.

#include "post/pixels.glsl"
#include "post/srgb.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D source
#pragma image RGBA32F READ_WRITE total
#pragma uniform FLOAT weight
#pragma sampler FLOAT_2D pixel_weights if PIXEL_WEIGHTS  // multiplies `weight`

void main()
{
    if (BEYOND(PIXEL, imageSize(total))) {
        return;
    }
    vec4 color = texelFetch(source, PIXEL, 0);
#if !FIRST
    float factor = weight;
#  if PIXEL_WEIGHTS
    factor *= texelFetch(pixel_weights, PIXEL, 0).x;
#  endif
    vec4 previous = imageLoad(total, PIXEL);
#  if LINEAR
    color.rgb = mix(previous.rgb, color.rgb, factor);
#  else
    color.rgb = srgb_encode(mix(srgb_decode(previous.rgb), srgb_decode(color.rgb), factor));
#  endif
    color.a = mix(previous.a, color.a, factor);
#endif
    imageStore(total, PIXEL, color);
}
