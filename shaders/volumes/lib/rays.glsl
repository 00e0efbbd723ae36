// A pixel's ray through the channels, and its traversal of bricks and cells.
//
// The ray's parameter k counts samples. Sample k stands for the part of the ray from k - 0.5 to
// k + 0.5.

#include "volumes/lib/channels.glsl"
#include "volumes/lib/view.glsl"

#pragma sampler FLOAT_2D depth_limit if DEPTH_TEST
#pragma uniform IVEC4 pixel_bounds

// In voxels, as in napari.
#define MAX_STEP 0.8
// Keeps a ray parameter within the range of an integer.
#define MAX_PARAMETER 1e9

// The point at parameter k is origin + k * stride.
struct Line {
    vec3 origin;
    vec3 stride;
};

vec3 get_point(Line line, float k)
{
    return line.origin + k * line.stride;
}

vec3 apply_rows(int c, vec4 world)
{
    return vec3(dot(CHANNEL(c).rows[0], world), dot(CHANNEL(c).rows[1], world),
                dot(CHANNEL(c).rows[2], world));
}

// Converts a ray from view space to a channel's positions.
Line get_channel_line(int c, Line ray)
{
    Line line;
    line.origin = apply_rows(c, vec4(get_eye_position() + view_vector_to_world(ray.origin), 1.0));
    line.stride = apply_rows(c, vec4(view_vector_to_world(ray.stride), 0.0));
    return line;
}

// Returns a pixel's ray in view space, with the samples of the channel that needs the most.
// If `is_aligned`, they lie on the voxel planes of the axis that the ray crosses fastest, and
// evenly between those, so a view along an axis reads every voxel exactly.
Line build_ray(ivec2 pixel, bool is_aligned)
{
    vec2 slope = get_pixel_slope(pixel);
    Line ray;
    ray.origin = is_orthographic() ? vec3(slope, 0.0) : vec3(0.0);
    ray.stride = is_orthographic() ? vec3(0.0, 0.0, 1.0) : vec3(slope, 1.0);
    float first_z = 0.0, step_z = HUGE_VALUE;
    for (int c = 0; c < CHANNEL_COUNT; c++) {
        Line line = get_channel_line(c, ray);
        vec3 rates = abs(line.stride);
        float rate = max(rates.x, max(rates.y, rates.z));
        vec3 axis = rate == rates.z ? vec3(0, 0, 1)
                                    : rate == rates.y ? vec3(0, 1, 0) : vec3(1, 0, 0);
        float samples_per_plane = length(rates) / (rate * MAX_STEP);
        samples_per_plane = is_aligned ? ceil(samples_per_plane) : samples_per_plane;
        float channel_step = 1.0 / (rate * samples_per_plane);
        if (channel_step < 0.999 * step_z) {
            vec3 centre = floor(0.5 * CHANNEL(c).voxel_grid.last_index);
            // Nearest sampling must avoid the faces between voxels.
            float phase = CHANNEL(c).voxel_grid.quantum == 1.0 ? 0.5 : 0.0;
            step_z = channel_step;
            first_z = dot(centre - line.origin, axis) / dot(line.stride, axis) + phase * step_z;
        }
    }
    ray.origin += first_z * ray.stride;
    ray.stride *= step_z;
    return ray;
}

float get_parameter(Line ray, float z)
{
    return clamp((z - ray.origin.z) / ray.stride.z, -MAX_PARAMETER, MAX_PARAMETER);
}

float read_depth_limit(ivec2 pixel)
{
#if DEPTH_TEST
    return texelFetch(depth_limit, pixel, 0).x;
#else
    return 1.0;
#endif
}

// Returns the parameters from the near plane to the window depth `limit`.
vec2 get_visible_span(Line ray, float limit)
{
    float far_z = pixel_to_view(vec2(0.0), limit).z;
    // A far plane at infinity gives a distance of either sign.
    far_z = is_orthographic() || far_z > 0.0 ? min(far_z, HUGE_VALUE) : HUGE_VALUE;
    return vec2(get_parameter(ray, camera.depth.near_plane), get_parameter(ray, far_z));
}

vec3 get_inverse_stride(Line line)
{
    return 1.0 / mix(line.stride, vec3(1e-20), lessThan(abs(line.stride), vec3(1e-20)));
}

// Returns the part of `span` that is inside a channel's box. It is empty unless x < y.
vec2 clip_to_box(int c, Line line, vec2 span)
{
    vec3 inverse_stride = get_inverse_stride(line);
    vec3 low = (-0.5 - line.origin) * inverse_stride;
    vec3 high = (CHANNEL(c).voxel_grid.last_index + 0.5 - line.origin) * inverse_stride;
    vec3 entries = min(low, high), exits = max(low, high);
    return vec2(max(max(entries.x, entries.y), max(entries.z, span.x)),
                min(min(exits.x, exits.y), min(exits.z, span.y)));
}

// Returns the first sample that overlaps `span`, and the one after the last.
ivec2 get_sample_range(vec2 span)
{
    return span.x < span.y ? ivec2(int(floor(span.x + 0.5)), int(ceil(span.y + 0.5))) : ivec2(0);
}

// Returns the fraction of sample k that is inside `span`.
float get_sample_weight(float k, vec2 span)
{
    return max(min(k + 0.5, span.y) - max(k - 0.5, span.x), 0.0);
}

bool is_sample_cut(int c, Line ray, float k)
{
    return is_cut_away(get_point(ray, k), CHANNEL(c).drawing.cutter_mask);
}

// Consecutive samples within one cell, or within a brick that is skipped.
struct Run {
    bool is_skipped;
    int end;
    vec3 atlas_offset;
};

// Returns the run that starts at sample k. It is skipped if all its values are within `ignored`.
Run find_run(int c, Line line, int k, vec2 ignored)
{
    ivec3 voxel = ivec3(clamp_position(c, get_point(line, float(k))));
    Brick brick = find_brick(c, voxel);
    ivec3 shifts = CHANNEL(c).brick_grid.shifts;
    Run run;
    run.atlas_offset = brick.atlas_offset;
    run.is_skipped = !brick.is_resident ||
                     (brick.range.x >= ignored.x && brick.range.y <= ignored.y);
    if (!run.is_skipped) {
        ivec3 cell = ((brick.slot << shifts) + voxel - brick.first_voxel) >> CELL_SHIFT;
        vec2 range = fetch_cell_range(c, cell);
        run.is_skipped = range.x >= ignored.x && range.y <= ignored.y;
        shifts = ivec3(CELL_SHIFT);
    }
    // The first cell also holds the half voxel before its first centre.
    vec3 low = vec3((voxel >> shifts) << shifts), high = low + vec3(ivec3(1) << shifts);
    low -= vec3(equal(low, vec3(0.0)));
    vec3 inverse_stride = get_inverse_stride(line);
    vec3 faces = mix(low, high, greaterThan(inverse_stride, vec3(0.0)));
    vec3 exits = (faces - line.origin) * inverse_stride;
    run.end = max(int(ceil(min(min(exits.x, exits.y), min(exits.z, MAX_PARAMETER)))), k + 1);
    return run;
}
