// Rasterises an opaque mesh of small triangles in compute shaders (compute_meshes.py).
//
// One invocation iterates over the pixels of one triangle. Without 64-bit atomics this takes two
// passes: the first keeps each pixel's minimum depth, the second the last triangle at that depth.
// Both run the same compiled code, so their depths are bit-identical. SHADE then shades each pixel
// once. Vertices are snapped to 1/256 pixel and edges follow the top-left rule, as in hardware,
// which is watertight.

#include "scene/primitives/mesh.glsl"
#include "scene/lib/surface.glsl"
#pragma workgroup 64
#pragma uniform INT pass_index  // 0 depth pass, 1 face pass, 2 edge pass
#pragma uniform INT row  // index in `nodes`
#pragma image R32UI READ_WRITE min_depths
#pragma image R32UI READ_WRITE faces  // face index + 1
#pragma image RGBA32F WRITE color_target if SHADE
#pragma image R32F READ_WRITE depths if SHADE

#define SUBPIXELS 256

struct Triangle {
    ivec4 vertex_ids;
    vec3 view[3];
    ivec2 corner[3];  // in subpixels
    int area;         // twice the area, negative if clockwise
};

// Twice the signed area of the triangle a, b, p.
int edge_function(ivec2 a, ivec2 b, ivec2 p)
{
    return (b.x - a.x) * (p.y - a.y) - (b.y - a.y) * (p.x - a.x);
}

Triangle read_triangle(Node node, int face)
{
    Triangle triangle;
    triangle.vertex_ids = fetch_face(node, face);
    for (int i = 0; i < 3; i++) {
        triangle.view[i] = node_to_view(node, fetch_position(node, triangle.vertex_ids[i]).xyz);
        // Clamped far off screen, where subpixels would overflow.
        vec2 pixel = clamp(view_to_pixel(triangle.view[i]) + camera.detail.edge_offset, -1e6, 1e6);
        triangle.corner[i] = ivec2(round(pixel * float(SUBPIXELS)));
    }
    triangle.area = edge_function(triangle.corner[0], triangle.corner[1], triangle.corner[2]);
    return triangle;
}

bool is_front_facing(Node node, Triangle triangle)
{
    return (triangle.area > 0) != has_flag(node, MIRRORED);
}

// A pixel's barycentric coordinates, times the absolute area.
ivec3 compute_barycentrics(Triangle triangle, ivec2 pixel)
{
    ivec2 p = pixel * SUBPIXELS + SUBPIXELS / 2;
    return sign(triangle.area) * ivec3(edge_function(triangle.corner[1], triangle.corner[2], p),
                                       edge_function(triangle.corner[2], triangle.corner[0], p),
                                       edge_function(triangle.corner[0], triangle.corner[1], p));
}

// The minimum barycentric weight that counts as inside `edge`.
int get_min_weight(ivec2 edge)
{
    return owns_edge(vec2(edge)) ? 0 : 1;
}

#if SHADE
void main()
{
    int index = get_group_index(gl_WorkGroupID) * 64 + int(gl_LocalInvocationID.x);
    ivec2 size = ivec2(camera.image.window_size), pixel = ivec2(index % size.x, index / size.x);
    int face = pixel.y < size.y ? int(imageLoad(faces, pixel).x) - 1 : -1;
    if (face < 0) {
        return;
    }
    float depth = uintBitsToFloat(~imageLoad(min_depths, pixel).x);
    if (depth > imageLoad(depths, pixel).x) {
        return;
    }
    Node node = nodes.data[row];
    Triangle triangle = read_triangle(node, face);
    vec3 weights = vec3(compute_barycentrics(triangle, pixel));
    for (int i = 0; i < 3; i++) {
        weights[i] /= get_clip_w(triangle.view[i].z);
    }
    weights /= weights.x + weights.y + weights.z;
    vec3 base = vec3(0.0), normal = vec3(0.0);
    for (int i = 0; i < 3; i++) {
        Corner corner = read_corner(node, triangle.vertex_ids[i]);
        base += weights[i] * corner.color.rgb;
        normal += weights[i] * corner.normal;
    }
    vec3 along = triangle.view[1] - triangle.view[0], across = triangle.view[2] - triangle.view[0];
    normal = compute_shading_normal(normal, is_front_facing(node, triangle), along, across);
    imageStore(color_target, pixel, vec4(compute_surface_color(base, normal, node.tint,
                                                               node.shape), 1.0));
    imageStore(depths, pixel, vec4(depth));
}
#else
// Writes the mesh's longest edge, in object space, to the first texel of `faces`.
void measure_edges(Node node, ivec4 vertex_ids)
{
    vec3 a = fetch_position(node, vertex_ids.x).xyz, b = fetch_position(node, vertex_ids.y).xyz;
    vec3 c = fetch_position(node, vertex_ids.z).xyz;
    uint longest = floatBitsToUint(max(distance(a, b), max(distance(b, c), distance(c, a))));
    if (longest > imageLoad(faces, ivec2(0)).x) {
        imageAtomicMax(faces, ivec2(0), longest);
    }
}

void main()
{
    int face = get_group_index(gl_WorkGroupID) * 64 + int(gl_LocalInvocationID.x);
    Node node = nodes.data[row];
    if (face >= node.source.element_count) {
        return;
    }
    Triangle triangle = read_triangle(node, face);
    if (pass_index == 2) {
        measure_edges(node, triangle.vertex_ids);
        return;
    }
    if (triangle.area == 0 || (has_flag(node, ONE_SIDED) && !is_front_facing(node, triangle))) {
        return;
    }
    ivec2 a = triangle.corner[0], b = triangle.corner[1], c = triangle.corner[2];
    ivec2 low = max((min(a, min(b, c)) + SUBPIXELS / 2 - 1) >> 8, ivec2(0));
    ivec2 high = min((max(a, max(b, c)) - SUBPIXELS / 2) >> 8, ivec2(camera.image.window_size) - 1);
    int winding = sign(triangle.area);
    ivec3 min_weights = ivec3(get_min_weight(winding * (c - b)), get_min_weight(winding * (a - c)),
                        get_min_weight(winding * (b - a)));
    float first_depth = get_window_depth(triangle.view[0].z);
    vec2 slopes = vec2(get_window_depth(triangle.view[1].z), get_window_depth(triangle.view[2].z));
    slopes = (slopes - first_depth) / float(abs(triangle.area));

    for (ivec2 pixel = low; pixel.y <= high.y && low.x <= high.x;) {
        ivec3 weights = compute_barycentrics(triangle, pixel);
        if (all(greaterThanEqual(weights, min_weights))) {
            // Inverted, so that zero means empty and the greatest is the nearest.
            uint nearness = ~floatBitsToUint(max(first_depth + dot(slopes, vec2(weights.yz)), 0.0));
            if (pass_index == 0) {
                imageAtomicMax(min_depths, pixel, nearness);
            }
            else if (nearness == imageLoad(min_depths, pixel).x) {
                imageAtomicMax(faces, pixel, uint(face + 1));
            }
        }
        pixel = pixel.x < high.x ? ivec2(pixel.x + 1, pixel.y) : ivec2(low.x, pixel.y + 1);
    }
}
#endif
