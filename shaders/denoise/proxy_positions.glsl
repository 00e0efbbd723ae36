// Clip-space positions for reprojecting a draft.
//
// Opaque SURFACES have a depth. A cloud has many per pixel, so a plane through its centroid is
// its proxy. Using its nearest elements would gain about 1 dB, at twice the cost of the draft.

#include "post/pixels.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D depths if SURFACES
#pragma image RGBA32F WRITE target
#pragma uniform FLOAT proxy_depth   // NDC depth of the plane

void main()
{
    if (BEYOND(PIXEL, imageSize(target))) {
        return;
    }
    vec2 ndc = 2.0 * (vec2(PIXEL) + 0.5) / vec2(imageSize(target)) - 1.0;
    vec4 position_id = vec4(ndc, proxy_depth, 1.0);
#if SURFACES
    float depth = texelFetch(depths, PIXEL, 0).r;
    position_id.zw = depth < 1.0 ? vec2(2.0 * depth - 1.0, 2.0) : position_id.zw;
#endif
    imageStore(target, PIXEL, position_id);
}
