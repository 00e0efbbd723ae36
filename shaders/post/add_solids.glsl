// Adds one sample to two weighted sums (solids.py): the data over the shaded solids or else the
// background, and the emissive solids as seen through the data. FIRST initialises the sums.

#include "post/pixels.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D data  // over the background's colour; alpha is the data's coverage
#pragma sampler FLOAT_2D shaded if SHADED  // premultiplied
#pragma sampler FLOAT_2D emissive if EMISSIVE  // premultiplied
#pragma sampler FLOAT_2D holdout_depth if DEPTH  // the depth up to which `data` was drawn
#pragma image RGBA32F READ_WRITE hdr_sum
#pragma image RGBA32F READ_WRITE emissive_sum
#pragma uniform VEC4 background
#pragma uniform FLOAT weight

void main()
{
    if (BEYOND(PIXEL, imageSize(hdr_sum))) {
        return;
    }
    vec4 color = texelFetch(data, PIXEL, 0), reflected = vec4(0.0), emitted = vec4(0.0);
#if SHADED
    reflected = texelFetch(shaded, PIXEL, 0);
#endif
#if EMISSIVE
    emitted = texelFetch(emissive, PIXEL, 0);
#endif
    float coverage = reflected.a + emitted.a, transmittance = clamp(1.0 - color.a, 0.0, 1.0);
    bool is_covered = coverage > 0.0;
#if DEPTH
    is_covered = is_covered && texelFetch(holdout_depth, PIXEL, 0).x < 1.0;
#endif
    if (is_covered) {
        color = vec4(max(color.rgb - transmittance * background.rgb, vec3(0.0)), 1.0);
        color.rgb += reflected.rgb * (transmittance / coverage);
        emitted *= transmittance / coverage;
    }
    else {
        color.a += transmittance * background.a;
        emitted = vec4(0.0);
    }
    color *= weight;
    emitted *= weight;
#if !FIRST
    color += imageLoad(hdr_sum, PIXEL);
    emitted += imageLoad(emissive_sum, PIXEL);
#endif
    imageStore(hdr_sum, PIXEL, color);
    imageStore(emissive_sum, PIXEL, emitted);
}
