// Blender has no storage buffers, so an array is a texture in rows of 2^14 (arrays.py).

// The value of a (key, value) pair that sorting drops.
#define CULLED 0xFFFFFFFFu

ivec2 to_texel(int index)
{
    return ivec2(index & 16383, index >> 14);
}

// Arrays that only shaders write interleave four rows. A GPU caches a texture in blocks of several
// rows, so consecutive indices then fill whole blocks, which makes stores three times as fast.
ivec2 to_scratch_texel(int index)
{
    return ivec2((index >> 2) & 16383, (index & 3) | (index >> 16 << 2));
}

// Linearises a 2D dispatch, which is needed because each dimension allows only 65535 workgroups.
int get_group_index(uvec3 group_id)
{
    return int(group_id.y) * 32768 + int(group_id.x);
}
