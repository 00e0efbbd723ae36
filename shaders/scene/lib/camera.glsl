// View space, pixels and window depth. In view space z is the distance in front of the camera.

#pragma block Camera camera scene/lib/camera_block.glsl

bool is_orthographic()
{
    return camera.depth.is_orthographic != 0.0;
}

// The perspective divisor.
float get_clip_w(float z)
{
    return is_orthographic() ? 1.0 : z;
}

vec3 world_vector_to_view(vec3 v)
{
    return vec3(dot(camera.rows[0].xyz, v), dot(camera.rows[1].xyz, v), dot(camera.rows[2].xyz, v));
}

vec3 view_vector_to_world(vec3 v)
{
    return v.x * camera.rows[0].xyz + v.y * camera.rows[1].xyz + v.z * camera.rows[2].xyz;
}

vec3 get_eye_position()
{
    return vec3(camera.rows[0].w, camera.rows[1].w, camera.rows[2].w);
}

vec2 view_to_pixel(vec3 view)
{
    return camera.lens.principal_point + camera.lens.focal_length * view.xy / get_clip_w(view.z);
}

float get_window_depth(float z)
{
    return (camera.depth.slope * z + camera.depth.constant_term) / get_clip_w(z);
}

vec3 pixel_to_view(vec2 pixel, float depth)
{
    float z = is_orthographic() ? (depth - camera.depth.constant_term) / camera.depth.slope
                                : camera.depth.constant_term / (depth - camera.depth.slope);
    return vec3((pixel - camera.lens.principal_point) / camera.lens.focal_length * get_clip_w(z),
                z);
}

bool is_clipped(float z)
{
    return z < camera.depth.near_plane || get_window_depth(z) > 1.0;
}

// Fades out geometry that is closer to the eye than twice `fade_distance`.
float near_fade(float z, float fade_distance)
{
    bool is_disabled = is_orthographic() || fade_distance == 0.0;
    return is_disabled ? 1.0 : smoothstep(fade_distance, 2.0 * fade_distance, z);
}

// No element is drawn smaller than this many pixels; it is dimmed instead.
float get_min_size()
{
    return 1.5 * camera.image.pixel_ratio;
}

float clamp_size(float size)
{
    return min(max(size, get_min_size()), camera.image.half_height);
}

bool is_cut_away(vec3 view, int mask)
{
    bool removed = false;
#if CUT
    vec4 point = vec4(view, 1.0);
    for (int i = 0; (mask >> i) != 0; i++) {
        vec3 p = vec3(dot(camera.cutters[i].rows[0], point),
                      dot(camera.cutters[i].rows[1], point),
                      dot(camera.cutters[i].rows[2], point));
        vec4 kind = camera.cutters[i].kind;
        float norm = kind.shape_index == 1.0 ? max(abs(p.x), max(abs(p.y), abs(p.z))) : length(p);
        bool inside = kind.shape_index == 0.0 ? p.z > 0.0 : norm < 1.0;
        removed = removed || (((mask >> i) & 1) != 0 && inside != (kind.keep_inside != 0.0));
    }
#endif
    return removed;
}
