// Writes channels of a voxel grid as pairs of 16-bit floats, in OpenVDB's order: leaves of 8³
// voxels, with z varying fastest among the leaves and within each.

#include "sort/array.glsl"
#include "voxels/atlas.glsl"

#pragma workgroup 256
#pragma sampler FLOAT_2D source
#pragma image R32UI WRITE words
#pragma uniform MAT4 to_output
#pragma uniform INT channel_count

uint encode_float16(float value)
{
    value = min(abs(value), 65504.0);
    return value < 6.103515625e-5 ? uint(value * 16777216.0 + 0.5)  // subnormal
                                  : (floatBitsToUint(value) - 0x38000000u + 0x1000u) >> 13;
}

// Each invocation writes two voxels.
void main()
{
    int pair = int(gl_LocalInvocationID.x), leaf = get_group_index(gl_WorkGroupID);
    ivec2 counts = tile_size / 8;
    ivec3 voxel = 8 * ivec3(leaf / (counts.x * counts.y), leaf / counts.y % counts.x, leaf % counts.y);
    voxel += ivec3(first_slice + (pair >> 5), (pair >> 2) & 7, 2 * (pair & 3));
    if (voxel.x >= end_slice) {
        return;
    }
    ivec2 texel = get_tile_origin(voxel.x) + voxel.yz;
    vec4 first = max(to_output * texelFetch(source, texel, 0), vec4(0.0));
    vec4 second = max(to_output * texelFetch(source, texel + ivec2(0, 1), 0), vec4(0.0));
    vec3 low = vec3(first.x, first.z, second.y);
    vec3 high = channel_count == 1 ? vec3(second.x) : vec3(first.y, second.x, second.z);
    for (int i = 0; i < channel_count; i++) {
        uint word = encode_float16(low[i]) | (encode_float16(high[i]) << 16);
        imageStore(words, to_texel((256 * leaf + pair) * channel_count + i), uvec4(word));
    }
}
