// Box-filters the supersampled image down to the output size.

#include "post/pixels.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D source
#pragma image RGBA32F WRITE target
#pragma uniform IVEC4 origins   // of the target and of the source, each in its own full image
#pragma uniform VEC2 scale      // source pixels per target pixel

void main()
{
    if (BEYOND(PIXEL, imageSize(target))) {
        return;
    }
    vec2 low = vec2(PIXEL + origins.target_origin) * scale - vec2(origins.source_origin);
    vec2 high = low + scale;
    vec4 sum = vec4(0.0);
    for (float y = floor(low.y); y < high.y; y++) {
        for (float x = floor(low.x); x < high.x; x++) {
            vec2 overlap = min(vec2(x, y) + 1.0, high) - max(vec2(x, y), low);
            sum += overlap.x * overlap.y * FETCH_CLAMPED(source, ivec2(vec2(x, y)));
        }
    }
    imageStore(target, PIXEL, sum / (scale.x * scale.y));
}
