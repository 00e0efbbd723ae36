// Code shared by capsules and ribbons. A segment runs from end A to end B, and is shaded in its
// own frame: x along it from A and y to its left, in pixels.
//
//   position, depth   of A
//   z_ratio           z of B / z of A
//   color_a, color_b  the colour after gain, and alpha
//   end_a, end_b      see capsule.glsl and ribbon.glsl
//
// `half_widths`, `fades` (times opacity), `sharpness` and `overhang` hold the values at A and at B.
// The overhang is how far the quad extends beyond an end.

#include "scene/primitives/record.glsl"

float get_max_width(Record record)
{
    return clamp_size(max(record.segment.half_widths.x, record.segment.half_widths.y));
}

Footprint get_segment_footprint(Record record)
{
    vec2 direction = record.segment.direction, overhang = record.segment.overhang;
    float span = record.segment.span, width = get_max_width(record);
    // Nothing is drawn more than a radius past an end.
    overhang = get_kind(record) == KIND_CAPSULE ? min(overhang, vec2(width)) : overhang;
    Footprint footprint;
    footprint.center = record.position + direction * 0.5 * (span + overhang.y - overhang.x);
    footprint.axis = direction;
    footprint.extent = vec2(0.5 * (span + overhang.x + overhang.y), width);
    footprint.box = abs(direction) * footprint.extent.x + abs(direction.yx) * width;
    if (get_kind(record) == KIND_CAPSULE) {
        vec2 rounded = abs(direction) * 0.5 * (span + abs(overhang.y - overhang.x)) + width;
        footprint.box = min(footprint.box, rounded);
    }
    return footprint;
}

// Converts a screen-space fraction along the segment to a perspective-correct one.
float correct_perspective(Record record, float fraction)
{
    return fraction / (fraction + (1.0 - fraction) * record.segment.z_ratio);
}

// Shades a fragment whose profile is known, at the screen-space `fraction` along the segment.
bool shade_segment(Record record, vec2 pixel, float fraction, float weight, inout Fragment shaded)
{
    float along = correct_perspective(record, fraction);
    vec4 interpolated = mix(record.segment.color_a, record.segment.color_b, along);
    vec4 color = apply_color_mapping(interpolated.rgb, record.segment.inverse_gamma,
                                     record.segment.colormap_row);
    weight *= get_alpha_weight(interpolated.a) *
              mix(record.segment.fades.x, record.segment.fades.y, along);
    shaded.layer = to_layer(color.rgb, weight, record.blend_code);
    // Not `mix`, whose rounding makes equal depths differ.
    shaded.depth = record.depth + (record.segment.depth_b - record.depth) * fraction;
    return shaded.profile > 0.0 && shaded.depth >= 0.0 && shaded.depth <= 1.0 &&
           !is_black(color.w, weight, record.blend_code) &&
           !is_cut_away(pixel_to_view(pixel, shaded.depth), int(record.kind_and_cutters) >> 3);
}

#if PROJECT
// Sentinel indices for an end without a neighbour (packing.py).
#define FREE_END 0x0FFFFFFF
#define CUT_END 0x0FFFFFFE

// Returns the vertex indices of A and B, then the `neighbour_id` of each.
ivec4 fetch_segment(Node node, int element)
{
    ivec2 texel = to_texel(node.source.first_element + element);
    return ivec4(decode_integers(texelFetch(indices, texel, 0)));
}

// One end of a segment and the neighbour that continues from it.
struct SegmentEnd {
    Vertex corner;
    int neighbour_id; // the neighbour's far vertex, FREE_END or CUT_END
    float width;     // half width in pixels, unclamped
    vec2 neighbour;     // unit direction into the neighbour, in the segment's frame
    float neighbour_length;
    float neighbour_width;
};

// Segments are clipped where they have faded out. The camera's planes clip per fragment.
float get_near_clip_z(Node node)
{
    return is_orthographic() ? -3e38 : node.box.near_fade_distance > 0.0 ?
        node.box.near_fade_distance : camera.depth.near_plane;
}

float compute_half_width(Node node, float size, float z)
{
    return 2.0 * max(size, 0.0) * get_size_scale(node) * node.origin.unit_length *
           camera.lens.focal_length.y / get_clip_w(z);
}

// Moves an end that lies behind the near plane onto it.
void clip_to_near_plane(inout SegmentEnd end, Vertex other, float near)
{
    if (end.corner.view.z < near) {
        float t = (near - end.corner.view.z) / (other.view.z - end.corner.view.z);
        end.corner.view = vec3(mix(end.corner.view.xy, other.view.xy, t), near);
        end.corner.size = mix(end.corner.size, other.size, t);
        end.corner.color = mix(end.corner.color, other.color, t);
        end.corner.alpha = mix(end.corner.alpha, other.alpha, t);
        end.corner.sharpness = mix(end.corner.sharpness, other.sharpness, t);
        end.corner.scalar = mix(end.corner.scalar, other.scalar, t);
        end.neighbour_id = CUT_END;
    }
}

void project_neighbour(Node node, inout SegmentEnd end, vec2 direction, float span)
{
    end.width = compute_half_width(node, end.corner.size, end.corner.view.z);
    vec4 position_texel = fetch_position(node, end.neighbour_id < CUT_END ? end.neighbour_id : 0);
    vec4 far = vec4(node_to_view(node, position_texel.xyz), position_texel.w);
    float near = get_near_clip_z(node);
    if (far.z < near) {
        vec4 own = vec4(end.corner.view, end.corner.size);
        far = mix(far, own, (near - far.z) / (own.z - far.z));
    }
    vec2 offset = view_to_pixel(far.xyz) - view_to_pixel(end.corner.view);
    end.neighbour_length = length(offset);
    end.neighbour = to_local_frame(offset, direction) / max(end.neighbour_length, 1e-20);
    end.neighbour_width = compute_half_width(node, far.w, far.z);
    // Seen end-on, a segment has no direction to join along.
    if (end.neighbour_id < CUT_END && min(end.neighbour_length, span) < 1e-4) {
        end.neighbour_id = FREE_END;
    }
}

// Fills the record, except for the kind-specific widths and the two end texels.
bool project_segment(Node node, int element, out Record record, out float z, out SegmentEnd a,
                     out SegmentEnd b)
{
    ivec4 vertex_ids = fetch_segment(node, element);
    a.corner = read_vertex(node, vertex_ids.x);
    b.corner = read_vertex(node, vertex_ids.y);
    a.neighbour_id = vertex_ids.z;
    b.neighbour_id = vertex_ids.w;
    z = 0.5 * (a.corner.view.z + b.corner.view.z);
    float near = get_near_clip_z(node);
    bool in_front = max(a.corner.view.z, b.corner.view.z) > near;
    clip_to_near_plane(a, b.corner, near);
    clip_to_near_plane(b, a.corner, near);

    vec2 start = view_to_pixel(a.corner.view), delta = view_to_pixel(b.corner.view) - start;
    float span = length(delta);
    vec2 direction = span < 1e-4 ? vec2(1.0, 0.0) : delta / span;
    project_neighbour(node, a, direction, span);
    project_neighbour(node, b, direction, span);

    float z_a = a.corner.view.z, z_b = b.corner.view.z;
    float z_ratio = get_clip_w(z_b) / get_clip_w(z_a);
    vec3 gained_a = apply_gain(a.corner.color, a.corner.scalar, node.tint);
    vec3 gained_b = apply_gain(b.corner.color, b.corner.scalar, node.tint);
    set_header(record, a.corner.view, node.weight.blend_code, 8 * node.identity.cutter_mask);
    record.segment.inverse_gamma = node.tint.inverse_gamma;
    record.segment.colormap_row = node.tint.colormap_row;
    record.segment.z_ratio = z_ratio;
    record.segment.direction = direction;
    record.segment.span = span;
    record.segment.depth_b = get_window_depth(z_b);
    record.segment.color_a = vec4(gained_a, a.corner.alpha);
    record.segment.color_b = vec4(gained_b, b.corner.alpha);
    vec2 fade = vec2(near_fade(z_a, node.box.near_fade_distance),
                     near_fade(z_b, node.box.near_fade_distance));
    record.segment.half_widths = vec2(a.width, b.width);
    record.segment.fades = node.weight.opacity * fade;
    record.segment.sharpness = vec2(a.corner.sharpness, b.corner.sharpness);
    float level = node.tint.colormap_row >= 0.0 ? 1.0 : max_component(max(gained_a, gained_b));
    return in_front && !a.corner.is_hidden && !b.corner.is_hidden &&
           max(a.width, b.width) > 0.0 && !is_black(level, 1.0, node.weight.blend_code);
}
#endif
