// A radix sort pass with one invocation per block: no atomics and no shared memory.

#include "sort/radix.glsl"
#pragma sampler UINT_2D offsets

void main()
{
    int block = get_group_index(gl_WorkGroupID) * GROUP_SIZE + int(gl_LocalInvocationID.x);
    if (block >= block_count) {
        return;
    }
    uint next[DIGITS];
    for (int digit = 0; digit < digit_count; digit++) {
        next[digit] =
            PHASE == PHASE_SCATTER ? texelFetch(offsets, get_count_texel(digit, block), 0).x : 0u;
    }
    int stop = min((block + 1) * BLOCK, load_pair_count());
    for (int index = block * BLOCK; index < stop; index++) {
        uvec2 pair = texelFetch(pairs, to_scratch_texel(index), 0).xy;
        uint destination = next[get_digit(pair)];
        next[get_digit(pair)] = destination + uint(pair.y != CULLED);
        if (PHASE == PHASE_SCATTER && pair.y != CULLED) {
            imageStore(sorted_pairs, to_scratch_texel(int(destination)), uvec4(pair, 0u, 0u));
        }
    }
    for (int digit = 0; PHASE == PHASE_COUNT && digit < digit_count; digit++) {
        imageStore(counts, get_count_texel(digit, block), uvec4(next[digit]));
    }
}
