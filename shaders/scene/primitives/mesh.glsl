// Reads a mesh's vertices and faces.

#include "scene/lib/node.glsl"
#pragma sampler FLOAT_2D shapes
#pragma sampler FLOAT_2D indices

// The attributes that are interpolated across a triangle.
struct Corner {
    vec3 view;
    vec4 color;
    vec3 normal;
    vec2 uv;
};

// By the inverse transpose, up to a positive factor.
vec3 normal_to_view(Node node, vec3 normal)
{
    // Normalised first, since the cube of an extreme scale would overflow or underflow.
    float scale = 1.0 / (length(node.rows[0].xyz) + length(node.rows[1].xyz));
    vec3 a = node.rows[0].xyz * scale, b = node.rows[1].xyz * scale, c = node.rows[2].xyz * scale;
    vec3 world = vec3(dot(cross(b, c), normal), dot(cross(c, a), normal), dot(cross(a, b), normal));
    world *= has_flag(node, MIRRORED) ? -1.0 : 1.0;
    return world_vector_to_view(world) / max(length(world), 1e-30);
}

Corner read_corner(Node node, int index)
{
    Vertex stored = read_vertex(node, index);
    vec4 shape = texelFetch(shapes, to_texel(node.source.first_vertex + index), 0);
    Corner corner;
    corner.view = stored.view;
    corner.color = vec4(stored.color, stored.is_hidden ? 0.0 : stored.alpha * node.weight.opacity);
    if (COLORMAPPED != 0 && node.tint.colormap_row >= 0.0) {
        corner.color.rgb = compute_vertex_color(node, stored).rgb;
    }
    bool smoothed = SMOOTH != 0 && has_flag(node, SMOOTH_SHADED);
    corner.normal = smoothed ? normal_to_view(node, shape.xyz) : vec3(0.0);
    corner.uv = vec2(stored.size, shape.w);
    return corner;
}

ivec4 fetch_face(Node node, int face)
{
    ivec2 texel = to_texel(node.source.first_element + face);
    return ivec4(decode_integers(texelFetch(indices, texel, 0)));
}

// The sort depth of a translucent triangle.
float compute_centroid_z(Node node, ivec4 vertex_ids)
{
    vec3 sum = fetch_position(node, vertex_ids.x).xyz + fetch_position(node, vertex_ids.y).xyz +
               fetch_position(node, vertex_ids.z).xyz;
    return node_to_view(node, sum / 3.0).z;
}

// Like view_to_pixel, but homogeneous, and offset for edge antialiasing.
vec3 project_mesh_vertex(vec3 view)
{
    float w = get_clip_w(view.z);
    return vec3((camera.lens.principal_point + camera.detail.edge_offset) * w +
                camera.lens.focal_length * view.xy, w);
}

// A pixel exactly on an edge belongs to one of its two counter-clockwise triangles.
bool owns_edge(vec2 edge)
{
    return edge.y < 0.0 || (edge.y == 0.0 && edge.x > 0.0);
}
