// View-space rays and distances.

#include "scene/lib/camera.glsl"
#include "volumes/lib/cells.glsl"

// Returns a pixel centre's view x and y: at any distance if orthographic, and otherwise at 1.
vec2 get_pixel_slope(ivec2 pixel)
{
    return (vec2(pixel) + 0.5 - camera.lens.principal_point) / camera.lens.focal_length;
}

// Returns the view distance of a texel of the guide buffer of positions.
float get_guide_distance(vec4 texel)
{
    return texel.w == 0.0 ? HUGE_VALUE : world_vector_to_view(texel.xyz - get_eye_position()).z;
}
