// Part of blend_staged.glsl: blends splats, or points of default sharpness, in a third fewer
// operations than `shade`.
//
// Each lane converts one record to a Gaussian in the tile's own pixel coordinates, with the squared
// distance u² + v². Its axes are rotated so that u depends on x alone, which pixels share.

#define UNROLLED_ENTRIES 4

struct TileGaussian {
    vec2 u;  // the coefficients of x and 1
    vec3 v;  // the coefficients of x, y and 1
    float max_squared_distance;
    float peak_weight;
    float edge_weight;
    vec3 color;
    float blend_code;
};

TileGaussian convert_record(Record record)
{
    TileGaussian gaussian;
#if SPLATS
    vec2 x = vec2(record.splat.major_axis.x, record.splat.minor_axis.x);
    vec2 y = vec2(record.splat.major_axis.y, record.splat.minor_axis.y);
    vec3 factor = vec3(to_local_frame(x, y), dot(y, y)) * inversesqrt(dot(y, y));
    gaussian.max_squared_distance = record.splat.max_squared_distance;
    gaussian.peak_weight = record.splat.peak_weight;
    gaussian.edge_weight = record.splat.edge_weight;
    gaussian.color = record.splat.color;
#else
    vec3 factor =
        vec3(0.0, 1.0, 1.0) * sqrt(PROFILE_SQUARED_RADIUS * record.point.inverse_radius_squared);
    gaussian.max_squared_distance = PROFILE_SQUARED_RADIUS;
    gaussian.peak_weight = PROFILE_PEAK * record.point.weight;
    gaussian.edge_weight = PROFILE_EDGE * record.point.weight;
    gaussian.color = record.point.color;
#endif
    vec2 origin = vec2(corner - get_lane_offset()) + 0.5 - record.position;
    gaussian.u = factor.y * vec2(1.0, origin.x);
    gaussian.v = vec3(factor.xz, dot(factor.xz, origin));
    gaussian.blend_code = record.blend_code;
    return gaussian;
}

void stage_gaussian(int entry, TileGaussian gaussian)
{
    staged[3 * entry] = vec4(gaussian.v, gaussian.max_squared_distance);
    staged[3 * entry + 1] = vec4(gaussian.u, gaussian.peak_weight, gaussian.edge_weight);
    staged[3 * entry + 2] = vec4(gaussian.color, gaussian.blend_code);
}

TileGaussian load_gaussian(int entry)
{
    vec4 first = staged[3 * entry], second = staged[3 * entry + 1], third = staged[3 * entry + 2];
    TileGaussian gaussian;
    gaussian.v = first.xyz;
    gaussian.max_squared_distance = first.w;
    gaussian.u = second.xy;
    gaussian.peak_weight = second.z;
    gaussian.edge_weight = second.w;
    gaussian.color = third.rgb;
    gaussian.blend_code = third.a;
    return gaussian;
}

void blend_gaussian(TileGaussian gaussian)
{
    for (int i = 0; i < PIXELS; i++) {
        vec2 pixel = vec2(get_lane_offset()) + vec2(get_pixel_offset(i));
        float u = gaussian.u.x * pixel.x + gaussian.u.y;
        float v = gaussian.v.y * pixel.y + (gaussian.v.x * pixel.x + gaussian.v.z);
        float squared = v * v + u * u;
        float weight = evaluate_gaussian(squared, gaussian.peak_weight, gaussian.edge_weight);
        weight *= step(squared, gaussian.max_squared_distance);  // `?:` would compile to a branch
#if SATURATES
        // Scaling by the transmittance before the colour saves two multiplications.
        vec2 unit_layer = to_layer(vec3(1.0), weight, gaussian.blend_code).ra * states[i].layer.a;
        states[i].layer += vec4(gaussian.color * unit_layer.x, -unit_layer.y);
#else
        states[i].layer =
            blend_layers(states[i].layer, to_layer(gaussian.color, weight, gaussian.blend_code));
#endif
    }
}

// Returns whether any lane's record is cropped, as only splats that fill a third of the image are.
bool has_cropped_splat(Record record)
{
#if SPLATS
    if (record.splat.crop * record.splat.crop < 0.9999 * record.splat.max_squared_distance) {
        cropped_round = round_index;
    }
    barrier();
    return cropped_round == round_index;
#else
    return false;
#endif
}

// Blends the Gaussians of the first `count` lanes.
void blend_gaussians(TileGaussian gaussian, int count)
{
    gaussian.max_squared_distance = lane < count ? gaussian.max_squared_distance : -1.0;
    for (int start = 0; start < count; start += STAGED_RECORDS) {
        barrier();
        if (lane >= start && lane < start + STAGED_RECORDS) {
            stage_gaussian(lane - start, gaussian);
        }
        barrier();
        int stop = min(count - start, STAGED_RECORDS);
        for (int entry = 0; entry < stop; entry += UNROLLED_ENTRIES) {
            for (int i = 0; i < UNROLLED_ENTRIES; i++) {
                blend_gaussian(load_gaussian(entry + i));
            }
        }
    }
}
