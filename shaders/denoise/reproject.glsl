// Reprojects the history to the current frame. Alpha is negative where the history is rejected,
// because it was off screen or belonged to another object.

#include "post/finite.glsl"
#include "post/pixels.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D positions   // xyz and id
#pragma sampler FLOAT_2D previous_positions
#pragma sampler FLOAT_2D history
#pragma sampler FLOAT_2D motion      // VECTORS in pixels, or matrices: see temporal.py
#pragma image RGBA32F WRITE target

#define MATRICES_PER_ROW 256

// In pixels, relative to the centre of pixel (0, 0).
vec2 get_previous_pixel(vec4 position_id)
{
#if VECTORS
    return vec2(PIXEL) + texelFetch(motion, PIXEL, 0).xy;
#else
    int id = int(position_id.w);
    ivec2 texel = ivec2(4 * (id % MATRICES_PER_ROW), id / MATRICES_PER_ROW);
    vec4 point = vec4(position_id.xyz, 1.0);
    vec3 clip = vec3(dot(FETCH_CLAMPED(motion, texel), point),
                     dot(FETCH_CLAMPED(motion, texel + ivec2(1, 0)), point),
                     dot(FETCH_CLAMPED(motion, texel + ivec2(3, 0)), point));
    vec2 pixel = (0.5 * clip.xy / clip.z + 0.5) * vec2(imageSize(target)) - 0.5;
    return clip.z > 0.0 && !BEYOND(texel, textureSize(motion, 0)) ? pixel : vec2(-1.0);
#endif
}

void main()
{
    ivec2 size = imageSize(target);
    if (BEYOND(PIXEL, size)) {
        return;
    }
    vec4 position_id = texelFetch(positions, PIXEL, 0);
    vec2 previous = get_previous_pixel(position_id);
    bool on_screen = is_usable(previous.xyxy) && all(greaterThanEqual(previous, vec2(-0.5))) &&
                     all(lessThan(previous, vec2(size) - 0.5));
    previous = on_screen ? previous : vec2(0.0);

    // Bilinear, over those of the four pixels that show the same object.
    vec4 sum = vec4(0.0);
    float weight_sum = 0.0;
    for (int corner = 0; corner < 4; corner++) {
        ivec2 pixel = ivec2(floor(previous)) + ivec2(corner & 1, corner >> 1);
        vec2 weights = 1.0 - abs(previous - vec2(pixel));
        vec4 color = FETCH_CLAMPED(history, pixel);
        if (FETCH_CLAMPED(previous_positions, pixel).w == position_id.w && is_usable(color)) {
            sum += weights.x * weights.y * color;
            weight_sum += weights.x * weights.y;
        }
    }
    // Below a weight of 0.25, the nearest pixel must have belonged to another object.
    imageStore(target, PIXEL, on_screen && weight_sum >= 0.25 ? sum / weight_sum : vec4(-1.0));
}
