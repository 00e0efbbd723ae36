// Lines as flat ribbons, which the viewer uses in scenes with many lines. A ribbon has square or
// mitred ends, and dims to half intensity towards an end without a neighbour.
//
// Each end of a record is a `cap`: the slope dx/dy of its edge; how fully a neighbour continues it,
// from 0 to 1; and the line's width there divided by the segment's length.

#include "scene/primitives/segment.glsl"

float compute_cap_weight(vec4 cap, float along, float relative_width)
{
    return mix(0.5 + 0.5 * min(along / max(relative_width, 1e-20), 1.0), 1.0, cap.continuation);
}

float get_slant(vec4 cap)
{
    return cap.slant;
}

float cross_2d(vec2 a, vec2 b)
{
    return a.x * b.y - a.y * b.x;
}

// The viewer interpolates over the two triangles of a ribbon, which skews the profile of one that
// tapers. Returns the screen-space fraction along the segment, and the distance from the axis in
// half widths, which is 1 or more outside the ribbon.
vec2 compute_ribbon_coordinates(Record record, vec2 offset)
{
    vec2 half_widths = record.segment.half_widths;
    vec2 edge_a = clamp_size(half_widths.x) * vec2(get_slant(record.segment.end_a), 1.0);
    vec2 edge_b = clamp_size(half_widths.y) * vec2(get_slant(record.segment.end_b), 1.0);
    vec2 b = vec2(record.segment.span, 0.0), diagonal = b - edge_b - edge_a;
    offset -= edge_a;
    bool first = cross_2d(diagonal, offset) < 0.0;
    vec2 apex = (first ? -edge_a : b + edge_b) - edge_a;
    // Weights of the diagonal's end at B, of the apex, and of the diagonal's end at A.
    vec3 weights;
    weights.xy = vec2(cross_2d(offset, apex), cross_2d(diagonal, offset));
    weights.xy /= cross_2d(diagonal, apex);
    weights.z = 1.0 - weights.x - weights.y;
    float fraction = weights.x + (first ? 0.0 : weights.y);
    bool inside = all(greaterThanEqual(weights, vec3(0.0))) && fraction < 1.0;
    weights *= vec3(1.0, first ? record.segment.z_ratio : 1.0, record.segment.z_ratio);
    float across = dot(weights, vec3(-1.0, first ? -1.0 : 1.0, 1.0)) / dot(weights, vec3(1.0));
    return vec2(fraction, inside ? abs(across) : 1.0);
}

bool shade_ribbon(Record record, vec2 pixel, out Fragment shaded)
{
    vec2 coordinates = compute_ribbon_coordinates(record,
        to_local_frame(pixel - record.position, record.segment.direction));
    float fraction = coordinates.x, p = coordinates.y;
    float along = correct_perspective(record, fraction);
    if (p >= 1.0) {
        return false;
    }
    float width = mix(record.segment.half_widths.x, record.segment.half_widths.y, along);
    float sharpness = mix(record.segment.sharpness.x, record.segment.sharpness.y, along);
    shaded.profile = super_gaussian(p * p, get_half_beta(sharpness)) *
                     (1.0 - smoothstep(1.0 - 1.0 / max(width, get_min_size()), 1.0, p));
    vec4 cap = mix(record.segment.end_a, record.segment.end_b, along);
    float cap_weight =
        min(compute_cap_weight(record.segment.end_a, along, cap.relative_width),
            compute_cap_weight(record.segment.end_b, 1.0 - along, cap.relative_width));
    float resized =
        min(width / get_min_size(), 1.0) * min(camera.image.half_height / max(width, 1e-20), 1.0);
    return shade_segment(record, pixel, fraction, shaded.profile * cap_weight * resized, shaded);
}

#if PROJECT
vec4 pack_ribbon_end(Node node, SegmentEnd end, float inward, float span, float node_length)
{
    float width = clamp_size(end.width), slant = 0.0;
    float continued = end.neighbour_id == FREE_END ? 0.0 : 1.0;
    if (end.neighbour_id < CUT_END && has_flag(node, MITERED) &&
        width > 2.0 * camera.image.pixel_ratio) {
        float cosine = -inward * end.neighbour.x;  // of the turn
        float tangent = end.neighbour.y / max(1.0 + cosine, 1e-6);  // of half the turn, signed
        if (cosine >= -0.5 && width * abs(tangent) <= 0.5 * min(span, end.neighbour_length)) {
            slant = inward * tangent;
        }
        else {
            continued = max(cosine, 0.0);
        }
    }
    return vec4(slant, continued, end.corner.size * node.overrides.size_scale / node_length, 0.0);
}

bool project_element(Node node, int element, out Record record, out float z)
{
    SegmentEnd a, b;
    bool visible = project_segment(node, element, record, z, a, b);
    ivec4 vertex_ids = fetch_segment(node, element);
    float node_length = distance(fetch_position(node, vertex_ids.x).xyz,
                                 fetch_position(node, vertex_ids.y).xyz);
    float span = record.segment.span;
    record.segment.end_a = pack_ribbon_end(node, a, 1.0, span, node_length);
    record.segment.end_b = pack_ribbon_end(node, b, -1.0, span, node_length);
    record.segment.overhang = get_max_width(record) *
        abs(vec2(get_slant(record.segment.end_a), get_slant(record.segment.end_b)));
    record.kind_and_cutters += float(KIND_RIBBON);
    if (COLORMAPPED != 0 && node.tint.colormap_row >= 0.0) {  // per end, not per pixel
        record.segment.color_a.rgb = compute_vertex_color(node, a.corner).rgb;
        record.segment.color_b.rgb = compute_vertex_color(node, b.corner).rgb;
        record.segment.inverse_gamma = 1.0;
        record.segment.colormap_row = -1.0;
    }
    return visible && span >= 1e-4;
}
#endif
