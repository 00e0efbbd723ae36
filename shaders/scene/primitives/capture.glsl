// Part of splat.glsl: the view-dependent colour of a capture's splats (Kerbl et al., 2023).

#include "post/srgb.glsl"

#define CAPTURE_ANTIALIASED 2
#define MIN_CAPTURE_ALPHA (1.0 / 255.0)

// Returns red, green and blue of a coefficient above degree 0.
vec3 fetch_coefficient(Node node, int element, int coefficient)
{
    ivec4 format = get_block_entry(node, COLUMN_HARMONICS);
    int plane_bytes = get_block_entry(node, COLUMN_HARMONICS + 1).x - format.x;
    vec3 result;
    for (int channel = 0; channel < 3; channel++) {
        ivec4 offset = ivec4((3 * coefficient + channel) * plane_bytes, 0, 0, 0);
        result[channel] = decode_linear(fetch_plane_code(node, format + offset, element));
    }
    return result;
}

// Sums the real spherical harmonics of degrees 1 to 3, with the Condon-Shortley phase.
vec3 evaluate_harmonics(Node node, int element, vec3 direction)
{
    int column_count = get_block_entry(node, ENTRY_COUNT).y;
    float x = direction.x, y = direction.y, z = direction.z, xx = x * x, yy = y * y, zz = z * z;
    vec3 sum = vec3(0.0);
#define ADD_TERM(coefficient, basis) sum += (basis) * fetch_coefficient(node, element, coefficient)
    if (column_count > 0) {
        ADD_TERM(0, -0.48860251 * y);
        ADD_TERM(1, 0.48860251 * z);
        ADD_TERM(2, -0.48860251 * x);
    }
    if (column_count > 9) {
        ADD_TERM(3, 1.09254843 * x * y);
        ADD_TERM(4, -1.09254843 * y * z);
        ADD_TERM(5, 0.31539157 * (3.0 * zz - 1.0));
        ADD_TERM(6, -1.09254843 * x * z);
        ADD_TERM(7, 0.54627422 * (xx - yy));
    }
    if (column_count > 24) {
        ADD_TERM(8, -0.59004359 * y * (3.0 * xx - yy));
        ADD_TERM(9, 2.89061144 * x * y * z);
        ADD_TERM(10, -0.45704580 * y * (5.0 * zz - 1.0));
        ADD_TERM(11, 0.37317633 * z * (5.0 * zz - 3.0));
        ADD_TERM(12, -0.45704580 * x * (5.0 * zz - 1.0));
        ADD_TERM(13, 1.44530572 * z * (xx - yy));
        ADD_TERM(14, -0.59004359 * x * (xx - 3.0 * yy));
    }
    return sum;
}

// Returns the sRGB-encoded colour of a splat as the camera sees it, after the node's look.
vec3 compute_capture_color(Node node, int element, Vertex splat)
{
    vec3 ray = view_vector_to_world(is_orthographic() ? vec3(0.0, 0.0, 1.0) : splat.view);
    mat3 transposed = mat3(node.rows[0].xyz, node.rows[1].xyz, node.rows[2].xyz);
    vec3 direction = ray * inverse(transposed);  // NaN for a node that is scaled flat
    direction = normalize(dot(direction, direction) < 1e38 ? direction : ray);
    vec3 encoded = srgb_encode(splat.color);
    if (!has_flag(node, RECOLORED)) {
        encoded += evaluate_harmonics(node, element, direction);
    }
    splat.color = srgb_decode(max(encoded, vec3(0.0)));
    return srgb_encode(compute_vertex_color(node, splat).rgb);
}
