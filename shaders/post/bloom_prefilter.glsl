// The base level of the bloom pyramid: the thresholded mean of the source over 2 x 2 base level
// texels. The source may be a tile of the image.

#include "post/finite.glsl"
#include "post/pixels.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D source
#pragma image RGBA32F WRITE target
#pragma uniform IVEC4 written_texels
#pragma uniform VEC4 placement      // in image pixels
#pragma uniform VEC2 extent         // of the source, in image pixels
#pragma uniform FLOAT threshold
#pragma uniform INT taps            // along each axis; with FOUR_TAPS there are two

void main()
{
    ivec2 texel = PIXEL + written_texels.first;
    if (BEYOND(texel, written_texels.end)) {
        return;
    }
    int count = FOUR_TAPS == 1 ? 2 : taps;
    vec2 to_uv = 1.0 / extent;
    vec2 corner = ((vec2(texel) - 0.5) * placement.texel_size - placement.source_origin) * to_uv;
    vec2 spacing = 2.0 * placement.texel_size * to_uv / float(count);
    vec3 sum = vec3(0.0);
    for (int y = 0; y < count; y++) {
        for (int x = 0; x < count; x++) {
            vec2 uv = corner + (vec2(ivec2(x, y)) + 0.5) * spacing;
            sum += clamp(zero_non_finite(textureLod(source, uv, 0.0)).rgb, 0.0, HALF_MAX);
        }
    }
    vec3 mean = sum / float(count * count);
    float threshold_weight = smoothstep(threshold, threshold + 0.01, compute_luminance(mean));
    imageStore(target, texel, vec4(mean * threshold_weight, 0.0));
}
