// A node's flags and transform, and its vertices in view space.

#include "scene/lib/camera.glsl"
#include "scene/lib/color.glsl"
#include "scene/lib/blend.glsl"
#pragma block Nodes nodes scene/lib/node_block.glsl

#define BYTE_COLORS 1
#define HAS_ALPHA 2
#define MITERED 4
#define RAY_INTEGRAL 8
#define SMOOTH_SHADED 16
#define ONE_SIDED 32
#define MIRRORED 64
#define WIDENED 128
#define READS_SCALARS 256
#define FILTERED 512
#define RECOLORED 1024

struct Vertex {
    vec3 view;
    float size;  // radius, width or amplitude; on a mesh, the texture's u
    vec3 color;
    float alpha;  // input of `get_alpha_weight`
    float sharpness;
    float scalar;
    bool is_hidden;  // by the node's range of values
};

bool has_flag(Node node, int flag)
{
    return (node.identity.flags & flag) != 0;
}

#include "scene/lib/attributes.glsl"

vec3 node_vector_to_world(Node node, vec3 v)
{
    return vec3(dot(node.rows[0].xyz, v), dot(node.rows[1].xyz, v), dot(node.rows[2].xyz, v));
}

vec3 node_vector_to_view(Node node, vec3 v)
{
    return world_vector_to_view(node_vector_to_world(node, v));
}

// Subtracts before transforming, so that data far from the origin keeps its precision.
vec3 node_to_view(Node node, vec3 position)
{
    vec3 origin_world = vec3(node.rows[0].w, node.rows[1].w, node.rows[2].w);
    return world_vector_to_view(node_vector_to_world(node, position - node.origin.box_centre) +
                                (origin_world - get_eye_position()));
}

Vertex read_vertex(Node node, int index)
{
    Attributes stored = fetch_attributes(node, index);
    Vertex result;
    result.view = node_to_view(node, stored.position.xyz);
    result.size = stored.position.w;
    result.color = has_flag(node, RECOLORED) ? node.overrides.color : stored.color.rgb;
    result.alpha = clamp(stored.color.a, 0.0, 1.0);
    if (is_volumetric(node.weight.blend_code) && has_flag(node, HAS_ALPHA)) {
        result.alpha = -result.alpha;
    }
    result.sharpness = clamp(stored.sharpness, 0.0, 1.0);
    result.scalar = stored.scalar;
    float value = max_component(stored.color.rgb);
#if SPLATS
    result.scalar = value = has_flag(node, READS_SCALARS) ? stored.scalar : stored.position.w;
#else
    value = has_flag(node, READS_SCALARS) ? stored.scalar : value;
#endif
    result.is_hidden = has_flag(node, FILTERED) &&
                       (value < node.value_range.low || value > node.value_range.high);
    return result;
}

vec4 compute_vertex_color(Node node, Vertex stored)
{
    vec3 gained = apply_gain(stored.color, stored.scalar, node.tint);
    return apply_color_mapping(gained, node.tint.inverse_gamma, node.tint.colormap_row);
}
