// Fetches an element's attributes: from the streams of packing.py or, if PACKED, from a block.

#include "sort/array.glsl"
#include "lib/integers.glsl"
#pragma sampler FLOAT_2D positions
#pragma sampler FLOAT_2D colors
#pragma sampler FLOAT_2D attributes
#pragma sampler FLOAT_2D shapes if SPLATS
#pragma sampler FLOAT_2D shape_tails if SPLATS
#include "scene/lib/packed.glsl" if PACKED

struct Attributes {
    vec4 position;  // and in w the radius, width or amplitude; on a mesh, the texture's u
    vec4 color;
    float sharpness;
    float scalar;
};

#if PACKED

Attributes fetch_attributes(Node node, int index)
{
    Code x = fetch_code(node, COLUMN_POSITION, index);
    Code y = fetch_code(node, COLUMN_POSITION + 1, index);
    Code z = fetch_code(node, COLUMN_POSITION + 2, index);
    Code size = fetch_code(node, COLUMN_SIZE, index);
    Code red = fetch_code(node, COLUMN_COLOR, index);
    Code green = fetch_code(node, COLUMN_COLOR + 1, index);
    Code blue = fetch_code(node, COLUMN_COLOR + 2, index);
    Attributes result;
    result.position = vec4(decode_linear(x), decode_linear(y), decode_linear(z),
                           index <= get_last_index(node) ? decode_value(size) : 0.0);
    result.color = vec4(decode_value(red), decode_value(green), decode_value(blue), 1.0);
    if (has_flag(node, HAS_ALPHA)) {
        result.color.a = decode_value(fetch_code(node, COLUMN_COLOR + 3, index));
    }
    result.sharpness = 0.5;
    result.scalar = 0.0;
#if POINTS && SHARPNESS
    result.sharpness = decode_value(fetch_code(node, COLUMN_SHARPNESS, index));
#endif
    if ((POINTS != 0 && COLORMAPPED != 0) || has_flag(node, READS_SCALARS)) {
        result.scalar = decode_value(fetch_code(node, COLUMN_SCALAR, index));
    }
    return result;
}

#else

vec4 fetch_position(Node node, int index)
{
    return texelFetch(positions, to_texel(node.source.first_vertex + index), 0);
}

Attributes fetch_attributes(Node node, int index)
{
    Attributes result;
    result.position = fetch_position(node, index);
    result.color = texelFetch(colors, to_texel(node.streams.first_color +
                                               index * node.streams.color_stride), 0);
    vec4 attribute_texel = texelFetch(attributes,
                                      to_texel(node.streams.first_attribute +
                                               index * node.streams.attribute_stride), 0);
    if (has_flag(node, BYTE_COLORS)) {
        // RGB bytes have no second word, which then reads as zero.
        result.color = unpackUnorm4x8(decode_integer_pair(result.color.xy).x);
        result.color.a = has_flag(node, HAS_ALPHA) ? result.color.a : 1.0;
    }
    result.sharpness = attribute_texel.x;
    result.scalar = attribute_texel.y;
    return result;
}

#endif

#if SPLATS
// Returns the lower triangular factor of a splat's covariance.
mat3 fetch_cholesky(Node node, int index)
{
#if PACKED
    Code l00 = fetch_code(node, COLUMN_CHOLESKY, index);
    Code l10 = fetch_code(node, COLUMN_CHOLESKY + 1, index);
    Code l11 = fetch_code(node, COLUMN_CHOLESKY + 2, index);
    Code l20 = fetch_code(node, COLUMN_CHOLESKY + 3, index);
    Code l21 = fetch_code(node, COLUMN_CHOLESKY + 4, index);
    Code l22 = fetch_code(node, COLUMN_CHOLESKY + 5, index);
    vec4 head = vec4(decode_value(l00), decode_value(l10), decode_value(l11), decode_value(l20));
    vec2 tail = vec2(decode_value(l21), decode_value(l22));
#else
    ivec2 texel = to_texel(node.source.first_element + index);
    vec4 head = texelFetch(shapes, texel, 0);
    vec2 tail = texelFetch(shape_tails, texel, 0).xy;
#endif
    return mat3(head.xyw, vec3(0.0, head.z, tail.x), vec3(0.0, 0.0, tail.y));
}
#endif
