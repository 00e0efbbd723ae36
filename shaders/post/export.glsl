// Converts a display image for readback: PACKED integers of 8 or 16 BITS with the top row
// first, or LINEAR floats.

#include "post/pixels.glsl"
#include "post/srgb.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D source
#pragma image R32UI WRITE words if PACKED
#pragma image RGBA32F WRITE floats if LINEAR

// Straight alpha cannot store emission without coverage, so alpha is raised to the largest channel.
// Blending the encoded values over black, as image viewers do, reproduces `color`.
vec4 unpremultiply(vec4 color)
{
    float alpha = min(max(color.a, largest(color.rgb)), 1.0);
    return vec4(clamp(color.rgb / max(alpha, 1e-9), 0.0, 1.0), alpha);
}

void main()
{
    ivec2 size = textureSize(source, 0);
    if (BEYOND(PIXEL, size)) {
        return;
    }
#if PACKED
    vec4 color = unpremultiply(texelFetch(source, ivec2(PIXEL.x, size.y - 1 - PIXEL.y), 0));
    uvec4 level = uvec4(color * float((1 << BITS) - 1) + 0.5);
#  if BITS == 8
    imageStore(words, PIXEL, uvec4(level.r | level.g << 8u | level.b << 16u | level.a << 24u));
#  else
    imageStore(words, ivec2(2 * PIXEL.x, PIXEL.y), uvec4(level.r | level.g << 16u));
    imageStore(words, ivec2(2 * PIXEL.x + 1, PIXEL.y), uvec4(level.b | level.a << 16u));
#  endif
#elif LAYER
    vec4 color = texelFetch(source, PIXEL, 0);
    imageStore(floats, PIXEL, vec4(srgb_decode(color.rgb), color.a));
#else
    // Blender divides by alpha before it encodes a file.
    vec4 color = unpremultiply(texelFetch(source, PIXEL, 0));
    imageStore(floats, PIXEL, vec4(srgb_decode(color.rgb) * color.a, color.a));
#endif
}
