// Reads and decodes the columns of packed blocks (core/blocks.py, core/quantisation.py).
//
// A column's format is:
//   x  the byte offset of its plane of codes
//   y  the bytes per code; the curve << 4; whether code 0 is an exact zero << 8
//   z  the bits of the value of code 0 before the curve; for a table, its offset in words
//   w  the bits of the step between codes

#pragma block PackedFormats formats scene/lib/packed_block.glsl

#define COLUMN_POSITION 0
#define COLUMN_SIZE 3
#define COLUMN_COLOR 4
#define COLUMN_SHARPNESS 8
#define COLUMN_SCALAR 9
#define COLUMN_HARMONICS 8  // the first two; the entry of the element count has their number in y
#define COLUMN_CHOLESKY 10
#define ENTRY_COUNT 16

#define CURVE_SIGNED_LOG 2  // after none and log
#define CURVE_GEOLOG 3
#define CURVE_TABLE 4

struct Code {
    ivec4 format;
    uint bits;
};

uint fetch_word(int index)
{
    vec4 texel = texelFetch(positions, to_texel(index), 0);
#if SPLIT_WORDS
    return uint(texel.x) | uint(texel.y) << 16u;
#else
    return floatBitsToUint(texel.x);
#endif
}

ivec4 get_block_entry(Node node, int entry)
{
    return formats.entries[node.source.first_vertex * (ENTRY_COUNT + 1) + entry];
}

// A streamed block is scheduled before it is read, and may then have fewer elements.
int get_last_index(Node node)
{
    return get_block_entry(node, ENTRY_COUNT).x - node.source.first_element - 1;
}

// Has no branch, so that the fetches of several columns overlap.
Code fetch_plane_code(Node node, ivec4 format, int index)
{
    Code code;
    code.format = format;
    int size = code.format.y & 7;
    int address =
        code.format.x + size * (node.source.first_element + min(index, get_last_index(node)));
    code.bits = (fetch_word(address >> 2) >> uint(8 * (address & 3))) &
                (0xFFFFFFFFu >> uint((32 - 8 * size) & 31));
    return code;
}

Code fetch_code(Node node, int column, int index)
{
    return fetch_plane_code(node, get_block_entry(node, column), index);
}

float decode_linear(Code code)
{
    return (code.format.y & 7) == 4
           ? uintBitsToFloat(code.bits)
           : intBitsToFloat(code.format.z) + intBitsToFloat(code.format.w) * float(code.bits);
}

float decode_value(Code code)
{
    float value = decode_linear(code);
    int curve = (code.format.y >> 4) & 7;
    if (curve == CURVE_TABLE) {
        value = uintBitsToFloat(fetch_word(code.format.z + int(code.bits)));
    } else if (curve != 0) {
        float x = curve == CURVE_SIGNED_LOG ? abs(value) : value, power = exp(x);
        // A Taylor series avoids the cancellation in exp(x) - 1.
        float series = x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x / 120.0))));
        float magnitude = curve == CURVE_GEOLOG ? power : abs(x) < 0.1 ? series : power - 1.0;
        value = x == value ? magnitude : -magnitude;
    }
    return code.bits == 0u && code.format.y >= 256 ? 0.0 : value;
}
