// Integers in float textures, as bit patterns of normal floats. integers.py has the encoding.

// `index` must be below 2^28.
float encode_index(int index)
{
    return intBitsToFloat(index | 0x40000000);
}

// Decodes a texel of one word, or the result of `encode_index`.
int decode_index(float value)
{
    return floatBitsToInt(value) & 0x0FFFFFFF;
}

// Decodes a texel of four words.
uvec4 decode_integers(vec4 texel)
{
    uvec4 words = floatBitsToUint(texel);
    uvec3 saved_bits = uvec3(words.w << 2u, words.w << 1u, words.w >> 1u) & 0x40000000u;
    return uvec4((words.xyz & 0xBFFFFFFFu) | saved_bits, words.w & 0x0FFFFFFFu);
}

// Decodes a texel of two words.
uvec2 decode_integer_pair(vec2 texel)
{
    return decode_integers(texel.xyyy).xw;
}
