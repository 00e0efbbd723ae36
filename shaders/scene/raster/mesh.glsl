// Draws a mesh with the hardware rasteriser (meshes.py). Triangles come from an index buffer, or
// are PULLED from `indices` if they are sorted or their face indices are needed.

#include "scene/primitives/mesh.glsl"
#include "scene/lib/surface.glsl"
#pragma uniform INT row  // index in `nodes`
#pragma sampler UINT_2D order if SORTED
#pragma varying smooth VEC4 v_color
#pragma varying smooth VEC3 v_view
#pragma varying smooth VEC3 v_normal if SMOOTH
#pragma varying smooth VEC2 v_uv if TEXTURED
#pragma varying flat INT v_face if GUIDES

#pragma stage vertex

void main()
{
    Node node = nodes.data[row];
#if PULLED
    int face = gl_InstanceID * TRIANGLES + gl_VertexID / 3;
    bool drawn = face < node.source.element_count;
    face = min(face, node.source.element_count - 1);
#if SORTED
    face = int(texelFetch(order, to_scratch_texel(node.dispatch.first_slot + face), 0).y) -
        node.dispatch.first_slot;
#endif
    int index = fetch_face(node, face)[gl_VertexID % 3];
#else
    bool drawn = true;
    int index = gl_VertexID;
#endif
    Corner corner = read_corner(node, index);
    v_view = corner.view;
    v_color = corner.color;
#if SMOOTH
    v_normal = corner.normal;
#endif
#if TEXTURED
    v_uv = corner.uv;
#endif
#if GUIDES
    v_face = face;
#endif
    // Like get_window_depth, but the rasteriser does the perspective divide after clipping.
    vec3 pixel = project_mesh_vertex(corner.view);
    vec3 window = vec3(pixel.xy / camera.image.window_size,
                       camera.depth.slope * corner.view.z + camera.depth.constant_term);
    gl_Position = drawn ? vec4(2.0 * window - pixel.z, pixel.z) : vec4(2.0, 2.0, 2.0, 1.0);
}

#pragma stage fragment

#include "scene/lib/depth_test.glsl"
#include "scene/lib/texture.glsl" if TEXTURED
#pragma sampler FLOAT_2D previous_layer if PEEL  // the channels are described in `PeelTarget`
#pragma uniform FLOAT min_coverage if PEEL
#pragma uniform VEC2 holdout if PEEL  // coverage, and a nonzero ID if its surfaces count as one
#pragma output VEC4 out_layer if PEEL

void main()
{
    vec4 weight = nodes.data[row].weight, base = v_color;
#if TEXTURED
    base = sample_texture(nodes.data[row].texture_layout.xyz, v_uv, dFdx(v_uv), dFdy(v_uv));
    base.a *= v_color.a;
#endif
    vec3 view = v_view, normal = vec3(0.0);
#if SMOOTH
    normal = v_normal;
#endif
    normal = compute_shading_normal(normal, gl_FrontFacing, dFdx(view), dFdy(view));
    vec3 color = compute_surface_color(base.rgb, normal, nodes.data[row].tint,
                                       nodes.data[row].shape);

    float fade = near_fade(view.z, nodes.data[row].box.near_fade_distance);
    vec4 layer;
    if (!compute_surface_layer(vec4(color, base.a), fade, weight.blend_code, weight.alpha_cutoff,
                               layer) ||
        is_cut_away(view, nodes.data[row].identity.cutter_mask)) {
        discard;
    }
#if PEEL
    vec4 previous = texelFetch(previous_layer, ivec2(gl_FragCoord.xy), 0);
    float depth = gl_FragCoord.z;
    bool is_occluded = previous.x < 1.0;
    // The margin keeps rounding errors from counting coplanar triangles twice.
    bool is_peeled = depth <= previous.y + 2.5e-7 || (holdout.y > 0.0 && holdout.y == previous.w);
    if (is_peeled && !is_occluded) {
        discard;
    }
    float coverage = mix(previous.z, 1.0, holdout.x);
    vec4 next_layer = vec4(coverage >= min_coverage ? depth : 1.0, depth, coverage, holdout.y);
    out_layer = is_occluded ? previous : next_layer;
#endif
#if GUIDES
    ivec2 element_id = ivec2(nodes.data[row].identity.item_index, v_face);
#endif
#include "scene/raster/output.glsl"
}
