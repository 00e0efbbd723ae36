// Points: screen-aligned discs.
// In a record, `level` is the brightest channel before gamma, and `weight` that at the centre.

#include "scene/primitives/record.glsl"

Footprint get_point_footprint(Record record)
{
    Footprint footprint;
    footprint.center = record.position;
    footprint.axis = vec2(1.0, 0.0);
    footprint.extent = vec2(inversesqrt(record.point.inverse_radius_squared));
    footprint.box = footprint.extent;
    return footprint;
}

bool shade_point(Record record, vec2 pixel, out Fragment shaded)
{
    vec2 offset = pixel - record.position;
    float p_squared = dot(offset, offset) * record.point.inverse_radius_squared;
    if (p_squared > 1.0) {
        return false;
    }
    shaded.profile = super_gaussian(p_squared, record.point.half_beta);
    float weight = shaded.profile * record.point.weight;
    shaded.layer = to_layer(record.point.color, weight, record.blend_code);
    shaded.depth = record.depth;
    return BLEND != BLEND_OPAQUE || !is_black(record.point.level, weight, -1.0);
}

#if PROJECT
bool project_element(Node node, int element, out Record record, out float z)
{
    Vertex point = read_vertex(node, element);
    z = point.view.z;
    float fade = near_fade(z, node.box.near_fade_distance);
    vec4 color = compute_vertex_color(node, point);
    // The disc is twice as wide as the sphere that the radius describes.
    float diameter =
        4.0 * point.size * node.origin.unit_length * camera.lens.focal_length.y / get_clip_w(z);
    diameter *= get_size_scale(node);
    float size_ratio = min(diameter / get_min_size(), 1.0), radius = 0.5 * clamp_size(diameter);
    float weight =
        size_ratio * size_ratio * fade * node.weight.opacity * get_alpha_weight(point.alpha);
    set_header(record, point.view, node.weight.blend_code, KIND_POINT);
    record.point.inverse_radius_squared = 1.0 / (radius * radius);
    record.point.half_beta = get_half_beta(point.sharpness);
    record.point.level = color.w;
    record.point.color = color.rgb;
    record.point.weight = weight;
    return point.size > 0.0 && !point.is_hidden && weight > 0.0 && fade >= 0.01 &&
           !is_clipped(z) && !is_black(color.w, weight, node.weight.blend_code) &&
           !is_cut_away(point.view, node.identity.cutter_mask);
}
#endif
