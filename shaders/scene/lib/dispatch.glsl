// Divides a dispatch among up to 64 nodes, and writes their elements' sort keys.

#include "scene/lib/node.glsl"
#pragma workgroup GROUP_SIZE
#pragma uniform INT node_count
#pragma uniform INT depth_bits if SORTED
#pragma uniform VEC2 depth_range if SORTED  // shared far and near; equal for per-node ranges
#pragma image RG32UI WRITE keys if SORTED

// Each node starts at a multiple of 64 invocations, so the result is uniform within a warp.
int find_node_row(int invocation)
{
    int row = 0;
    for (int stride = (1 << findMSB(2 * node_count - 1)) / 2; stride > 0; stride /= 2) {
        int probe = min(row + stride, node_count - 1);
        row = nodes.data[probe].dispatch.first_invocation <= invocation ? probe : row;
    }
    return row;
}

// Orders by node, then far to near; the sort keeps equal keys in stored order.
void write_sort_key(Node node, int slot, float z, bool is_culled)
{
#if SORTED
    vec2 range = depth_range;
    if (range.x == range.y) {
        vec3 forward = camera.rows[2].xyz;
        vec3 slope = forward.x * node.rows[0].xyz + forward.y * node.rows[1].xyz +
                     forward.z * node.rows[2].xyz;
        float half_depth = dot(abs(slope), node.box.half_extents);
        range = node_to_view(node, node.origin.box_centre).z + vec2(half_depth, -half_depth);
    }
#if CAPTURE
    if (!is_orthographic()) {  // a distant background must not take the subject's key bits
        range = log2(max(range, vec2(camera.depth.near_plane)));
        z = log2(max(z, camera.depth.near_plane));
    }
#endif
    float nearness = range.x > range.y ? clamp((range.x - z) / (range.x - range.y), 0.0, 1.0) : 0.0;
    uint key = uint(nearness * float((1 << depth_bits) - 1)) |
               uint(node.dispatch.draw_position) << uint(depth_bits);
    imageStore(keys, to_scratch_texel(slot), uvec4(key, is_culled ? CULLED : uint(slot), 0u, 0u));
#endif
}
