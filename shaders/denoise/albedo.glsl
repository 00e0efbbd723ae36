// DEMODULATE divides by the albedo before filtering, so that textures stay sharp. Otherwise this
// remodulates, and restores the background, which has no noise and no guides.

#include "post/finite.glsl"
#include "post/pixels.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D source
#pragma sampler FLOAT_2D albedos if TEXTURED
#pragma sampler FLOAT_2D original
#pragma sampler FLOAT_2D positions
#pragma image RGBA32F WRITE target

void main()
{
    if (BEYOND(PIXEL, imageSize(target))) {
        return;
    }
    vec4 albedo = vec4(1.0);
#if TEXTURED
    // The bias keeps highlights on a black albedo finite.
    albedo.rgb = max(zero_non_finite(texelFetch(albedos, PIXEL, 0)).rgb, vec3(0.0)) + 0.02;
#endif
    vec4 color = texelFetch(source, PIXEL, 0);
#if DEMODULATE
    imageStore(target, PIXEL, color / albedo);
#else
    vec4 original_color = texelFetch(original, PIXEL, 0);
    bool is_background = texelFetch(positions, PIXEL, 0).w == 0.0 && is_usable(original_color);
    imageStore(target, PIXEL, is_background ? original_color : color * albedo);
#endif
}
