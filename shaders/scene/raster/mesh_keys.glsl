// Writes the sort keys of the triangles of translucent meshes.

#include "scene/lib/dispatch.glsl"
#include "scene/primitives/mesh.glsl"

void main()
{
    int invocation = get_group_index(gl_WorkGroupID) * GROUP_SIZE + int(gl_LocalInvocationID.x);
    Node node = nodes.data[find_node_row(invocation)];
    int face = invocation - node.dispatch.first_invocation;
    if (face < node.source.element_count) {
        write_sort_key(node, node.dispatch.first_slot + face,
                       compute_centroid_z(node, fetch_face(node, face)), false);
    }
}
