// The reduced FXAA (after Lottes 2009) that Luxar's viewer applies to encoded values: a pixel
// on an edge moves towards the neighbour across it.

#include "post/pixels.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D source
#pragma image RGBA32F WRITE target
#pragma uniform IVEC2 shift   // from the target's pixels to the source's

vec4 fetch_neighbor(int x, int y)
{
    return FETCH_CLAMPED(source, PIXEL + shift + ivec2(x, y));
}

// Quantised, because the viewer filters an 8-bit image and ties decide the edge direction.
float compute_luma(vec4 color)
{
    return dot(round(color.rgb * 255.0), vec3(0.299, 0.587, 0.114)) / 255.0;
}

void main()
{
    if (BEYOND(PIXEL, imageSize(target))) {
        return;
    }
    vec4 centre = fetch_neighbor(0, 0);
    vec4 left = fetch_neighbor(-1, 0), right = fetch_neighbor(1, 0);
    vec4 down = fetch_neighbor(0, -1), up = fetch_neighbor(0, 1);
    float centre_luma = compute_luma(centre);
    vec4 sides = vec4(compute_luma(left), compute_luma(right),
                      compute_luma(down), compute_luma(up));
    float max_luma = max(largest(sides.xyz), max(sides.w, centre_luma));
    float range = max_luma - min(smallest(sides.xyz), min(sides.w, centre_luma));
    if (range >= max(0.0312, max_luma / 8.0)) {
        float rising = compute_luma(fetch_neighbor(1, 1)) - compute_luma(fetch_neighbor(-1, -1));
        float falling = compute_luma(fetch_neighbor(-1, 1)) - compute_luma(fetch_neighbor(1, -1));
        float along_y = abs(rising + falling) + 2.0 * abs(sides.w - sides.z);
        float along_x = abs(rising - falling) + 2.0 * abs(sides.y - sides.x);
        vec4 contrast = abs(sides - centre_luma);
        vec4 across = along_y >= along_x ? (contrast.z >= contrast.w ? down : up) :
                                           (contrast.x >= contrast.y ? left : right);
        float blend = smoothstep(0.0, 1.0, abs(dot(sides, vec4(0.25)) - centre_luma) / range);
        centre = mix(centre, across, 0.375 * blend * blend);
    }
    imageStore(target, PIXEL, centre);
}
