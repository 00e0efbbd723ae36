// A mesh's triangles as records, for meshes that tile lists draw faster than the rasteriser.
//
// Corners are homogeneous pixels (x, y, h), in counter-clockwise order, so a triangle that passes
// behind the eye needs no clipping. Where h can be 1 they are rounded to 1/256 pixel, and edges
// follow the top-left rule, as in hardware.
//
//   tint      gain; offset; 1 / gamma
//   corner_a  a corner, and its weight's factor, negated if the edge opposite owns its pixels
//   color_a   a corner's colour, or uv and one component of `texture_layout`; and alpha

#include "scene/primitives/record.glsl"
#include "lib/integers.glsl"
#include "scene/lib/surface.glsl"
#include "scene/lib/texture.glsl" if TEXTURED

bool is_textured(float colormap_row)
{
    return TEXTURED != 0 && colormap_row < -1.0;
}

Footprint get_triangle_footprint(Record record)
{
    vec2 a = record.triangle.corner_a.xy, b = record.triangle.corner_b.xy;
    vec2 c = record.triangle.corner_c.xy;
    vec2 low = min(a, min(b, c)), high = max(a, max(b, c));
    vec2 longest = distance(a, b) > distance(a, c) ? b - a : c - a;
    longest = distance(b, c) > length(longest) ? c - b : longest;
    Footprint footprint;
    footprint.center = 0.5 * (low + high);
    footprint.box = 0.5 * (high - low);
    footprint.axis = normalize(longest);
    vec2 side = vec2(-footprint.axis.y, footprint.axis.x);
    vec3 side_offsets = vec3(dot(a, side), dot(b, side), dot(c, side)) -
                        dot(footprint.center, side);
    footprint.extent = vec2(length(footprint.box), max_component(abs(side_offsets)));
    if (record.triangle.corner_a.z != 1.0 || record.triangle.corner_b.z != 1.0 ||
        record.triangle.corner_c.z != 1.0) {
        footprint.center = footprint.box = footprint.extent = 0.5 * camera.image.window_size;
        footprint.axis = vec2(1.0, 0.0);
    }
    return footprint;
}

// Returns the perspective-correct, unnormalised barycentric weights at `pixel`.
vec3 compute_barycentrics(Record record, vec2 pixel, out bool inside)
{
    vec4 a = record.triangle.corner_a, b = record.triangle.corner_b, c = record.triangle.corner_c;
    vec3 factors = vec3(a.w, b.w, c.w), h = vec3(a.z, b.z, c.z);
    vec3 x = vec3(a.x, b.x, c.x) - pixel.x * h, y = vec3(a.y, b.y, c.y) - pixel.y * h;
    // Both triangles of an edge compare the same two products, so rounding leaves no gap.
    vec3 left_products = x.yzx * y.zxy, right_products = y.yzx * x.zxy;
    inside = true;
    for (int i = 0; i < 3; i++) {
        inside = inside && (factors[i] < 0.0
            ? left_products[i] >= right_products[i]
            : left_products[i] > right_products[i]);
    }
    return (left_products - right_products) * abs(factors);
}

vec4 interpolate_corners(vec4 a, vec4 b, vec4 c, vec3 weights)
{
    vec2 fractions = weights.yz / (weights.x + weights.y + weights.z);
    return a + (b - a) * fractions.x + (c - a) * fractions.y;
}

bool shade_triangle(Record record, vec2 pixel, out Fragment shaded)
{
    bool inside;
    vec3 weights = compute_barycentrics(record, pixel, inside);
    if (!inside) {
        return false;
    }
    vec3 corner_z = record.triangle.corner_z;
    vec4 normal_and_z = interpolate_corners(vec4(record.triangle.normal_a, corner_z.x),
                                            vec4(record.triangle.normal_b, corner_z.y),
                                            vec4(record.triangle.normal_c, corner_z.z), weights);
    vec4 a = record.triangle.color_a, b = record.triangle.color_b, c = record.triangle.color_c;
    vec4 base = interpolate_corners(a, b, c, weights);
#if TEXTURED
    if (is_textured(record.triangle.colormap_row)) {
        vec2 adjacent_uvs[2];
        for (int axis = 0; axis < 2; axis++) {
            weights = compute_barycentrics(record, pixel + vec2(1 - axis, axis), inside);
            adjacent_uvs[axis] = interpolate_corners(a, b, c, weights).xy;
        }
        ivec3 texture_layout = ivec3(decode_index(a.z), decode_index(b.z), decode_index(c.z));
        vec4 texel = sample_texture(texture_layout, base.xy, adjacent_uvs[0] - base.xy,
                                    adjacent_uvs[1] - base.xy);
        base = vec4(texel.rgb, texel.a * base.a);
    }
#endif
    vec3 normal = compute_shading_normal(normal_and_z.xyz, true, vec3(1.0, 0.0, 0.0),
                                         vec3(0.0, 1.0, 0.0));
    vec4 tint = vec4(record.triangle.tint, record.triangle.colormap_row);
    vec3 color = compute_surface_color(base.rgb, normal, tint, record.triangle.lighting);
    float z = normal_and_z.w, fade = near_fade(z, record.triangle.near_fade_distance);
    shaded.depth = get_window_depth(z);
    shaded.profile = 1.0;
    vec3 view = pixel_to_view(pixel - camera.detail.edge_offset, shaded.depth);
    return compute_surface_layer(vec4(color, base.a), fade, record.blend_code,
                                 record.triangle.alpha_cutoff, shaded.layer) &&
           !is_clipped(z) && !is_cut_away(view, int(record.kind_and_cutters) >> 3);
}

#if PROJECT
// Beyond this coordinate, a float cannot represent 1/256 pixel.
#define MAX_SNAPPED_PIXEL 32768.0

vec4 to_homogeneous_pixel(vec3 view)
{
    vec3 position = project_mesh_vertex(view);
    if (position.z > 0.0 && all(lessThan(abs(position.xy), vec2(MAX_SNAPPED_PIXEL * position.z)))) {
        return vec4(round(position.xy / position.z * 256.0) / 256.0, 1.0, 1.0 / position.z);
    }
    // Scaled so that products stay in range, and h is under 1.
    float factor = 0.5 / max_component(abs(position));
    return vec4(position * factor, factor);
}

bool project_element(Node node, int element, out Record record, out float z)
{
    ivec4 vertex_ids = fetch_face(node, element);
    z = compute_centroid_z(node, vertex_ids);
    Corner corners[3];
    vec4 pixels[3];
    vec4 outside_planes = vec4(1.0);
    for (int i = 0; i < 3; i++) {
        corners[i] = read_corner(node, vertex_ids[i]);
        pixels[i] = to_homogeneous_pixel(corners[i].view);
        vec2 position = pixels[i].xy;
        outside_planes *= step(vec4(position, camera.image.window_size * pixels[i].z - position),
                               vec4(0.0));
    }
    // Relative to a corner, the area of a small triangle is exact.
    vec2 origin = pixels[0].z == 1.0 ? pixels[0].xy : vec2(0.0);
    vec3 relative_corners[3];
    for (int i = 0; i < 3; i++) {
        relative_corners[i] = vec3(pixels[i].xy - origin * pixels[i].z, pixels[i].z);
    }
    float area = dot(relative_corners[0], cross(relative_corners[1], relative_corners[2]));
    bool front = (area > 0.0) != has_flag(node, MIRRORED);
    vec3 along = corners[1].view - corners[0].view, across = corners[2].view - corners[0].view;
    vec3 plane = compute_shading_normal(vec3(0.0), front, along, across);
    if (area < 0.0) {
        Corner corner = corners[1];
        vec4 pixel = pixels[1];
        corners[1] = corners[2];
        pixels[1] = pixels[2];
        corners[2] = corner;
        pixels[2] = pixel;
    }

    vec3 lengths = abs(corners[0].normal) + abs(corners[1].normal) + abs(corners[2].normal);
    for (int i = 0; i < 3; i++) {
        vec4 start = pixels[(i + 1) % 3], end = pixels[(i + 2) % 3];
        vec2 edge = end.xy * start.z - start.xy * end.z;
        vec3 normal = front ? corners[i].normal : -corners[i].normal;
        corners[i].normal = max_component(lengths) > 0.0 ? normal : plane;
        pixels[i].w = owns_edge(edge) ? -pixels[i].w : pixels[i].w;
        if (is_textured(node.tint.colormap_row)) {
            corners[i].color.rgb = vec3(corners[i].uv, encode_index(node.texture_layout[i]));
        }
    }
    record.blend_code = node.weight.blend_code;
    record.kind_and_cutters = float(KIND_TRIANGLE + 8 * node.identity.cutter_mask);
    record.triangle.corner_z = vec3(corners[0].view.z, corners[1].view.z, corners[2].view.z);
    record.triangle.tint = vec3(node.tint.gain, node.tint.offset, node.tint.inverse_gamma);
    record.triangle.corner_a = pixels[0];
    record.triangle.corner_b = pixels[1];
    record.triangle.corner_c = pixels[2];
    record.triangle.color_a = corners[0].color;
    record.triangle.color_b = corners[1].color;
    record.triangle.color_c = corners[2].color;
    record.triangle.normal_a = corners[0].normal;
    record.triangle.normal_b = corners[1].normal;
    record.triangle.normal_c = corners[2].normal;
    record.triangle.near_fade_distance = node.box.near_fade_distance;
    record.triangle.alpha_cutoff = node.weight.alpha_cutoff;
    record.triangle.colormap_row = node.tint.colormap_row;
    record.triangle.lighting = node.shape;
    return area != 0.0 && (front || !has_flag(node, ONE_SIDED)) &&
           dot(outside_planes, outside_planes) == 0.0 &&
           max_component(record.triangle.corner_z) >= camera.depth.near_plane;
}
#endif
