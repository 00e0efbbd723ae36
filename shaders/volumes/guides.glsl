// Enters a volume in the guide buffers wherever it is nearer than what they hold.

#include "post/pixels.glsl"
#include "volumes/lib/view.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D distances  // in z
#pragma image RGBA32F READ_WRITE positions
#pragma uniform INT item_index

void main()
{
    if (BEYOND(PIXEL, imageSize(positions))) {
        return;
    }
    float z = texelFetch(distances, PIXEL, 0).z;
    if (z < get_guide_distance(imageLoad(positions, PIXEL))) {
        vec3 view = vec3(get_pixel_slope(PIXEL) * get_clip_w(z), z);
        vec3 world = view_vector_to_world(view) + get_eye_position();
        imageStore(positions, PIXEL, vec4(world, float(item_index + 1)));
    }
}
