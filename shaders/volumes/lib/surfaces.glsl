// Locating and shading isosurfaces and slices. A label image's isosurface encloses its labels.

#include "volumes/lib/rays.glsl"

// Locates a surface to 1/64 of a step.
#define BISECTION_COUNT 6
#define AMBIENT 0.08

bool is_slice_channel(int c)
{
    return SLICES == 1 && CHANNEL(c).drawing.is_slice != 0;
}

float intersect_slice(int c, Line line)
{
    vec4 plane = CHANNEL(c).slice_plane;
    float rate = dot(plane.xyz, line.stride);
    return abs(rate) < 1e-9 ? 2.0 * MAX_PARAMETER : -dot(plane, vec4(line.origin, 1.0)) / rate;
}

// Returns where the ray enters an isosurface, given that sample k is the first inside it.
float refine_isosurface(int c, Line ray, Line line, vec2 span, float k)
{
    vec2 bracket = clamp(vec2(k - 1.0, k), span.x, span.y);
    for (int i = 0; i < BISECTION_COUNT; i++) {
        float middle = 0.5 * (bracket.x + bracket.y);
        bool is_inside = sample_volume(c, get_point(line, middle)) >= CHANNEL(c).medium.iso_level &&
                         !is_sample_cut(c, ray, middle);
        bracket = is_inside ? vec2(bracket.x, middle) : vec2(middle, bracket.y);
    }
    return bracket.y;
}

// Returns the gradient in world space. On labels it is that of the label `value`, smoothed.
vec3 compute_gradient(int c, vec3 position, float value)
{
    vec3 gradient = vec3(0.0);
    for (int i = 0; i < 8; i++) {
        vec3 corner = vec3((ivec3(i) >> ivec3(0, 1, 2)) & 1) * 2.0 - 1.0;
        float neighbour = sample_volume(c, position + (is_label_channel(c) ? 1.0 : 0.5) * corner);
        gradient += corner * (is_label_channel(c) ? float(neighbour == value) : neighbour - value);
    }
    return gradient.x * CHANNEL(c).rows[0].xyz + gradient.y * CHANNEL(c).rows[1].xyz +
           gradient.z * CHANNEL(c).rows[2].xyz;
}

// Returns premultiplied colour, lit from the eye. Where a box face or a cutter has opened the
// surface, the cap is unshaded and shows the values inside.
vec4 shade_isosurface(int c, Line ray, Line line, vec2 span, float k)
{
    vec3 position = get_point(line, k);
    float value = sample_volume(c, position), before = k - 2.0 / float(1 << BISECTION_COUNT);
    vec3 gradient = compute_gradient(c, position, value);
    float size = max(abs(gradient.x), max(abs(gradient.y), abs(gradient.z)));
    bool is_cap = before <= span.x || is_sample_cut(c, ray, before) || size == 0.0;
    vec3 direction = normalize(view_vector_to_world(ray.stride));
    float facing = is_cap ? 1.0 : abs(dot(normalize(gradient / size), direction));
    vec3 color = get_linear_color(c, value, is_cap ? apply_window(c, value) : 1.0);
    return CHANNEL(c).value_window.opacity * vec4(mix(AMBIENT, 1.0, facing * facing) * color, 1.0);
}
