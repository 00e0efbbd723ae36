// Addressing for passes that run once for each pixel of their target.

#ifdef BANDED
#  define PIXEL (ivec2(gl_GlobalInvocationID.xy) + ivec2(0, first_row))
#else
#  define PIXEL ivec2(gl_GlobalInvocationID.xy)
#endif
// The dispatch exceeds the image if its size is not a multiple of the workgroup size.
#define BEYOND(pixel, size) any(greaterThanEqual(pixel, size))
#define FETCH_CLAMPED(image, pixel) texelFetch(image, clamp(pixel, ivec2(0), textureSize(image, 0) - 1), 0)

// For passes whose invocations each write a column of four pixels, `stride` rows apart.
// `count_dispatch_rows` in texture_region.py counts those invocations.
#define COLUMN_BASE(stride) ivec2(PIXEL.x, PIXEL.y + 3 * stride * (PIXEL.y / stride))

// Rec. 709 luminance of a linear colour.
float compute_luminance(vec3 color)
{
    return dot(color, vec3(0.2126, 0.7152, 0.0722));
}

float largest(vec3 value)
{
    return max(value.r, max(value.g, value.b));
}

float smallest(vec3 value)
{
    return min(value.r, min(value.g, value.b));
}
