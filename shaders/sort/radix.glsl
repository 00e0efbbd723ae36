// Code shared by both variants of a radix sort pass (sort.py).
//
// A pass stably sorts (key, value) pairs by one digit, and drops those whose value is CULLED. The
// COUNT phase builds each block's digit histogram. A prefix sum of these counts, in digit-major
// order, gives each block's output offset for each digit. The SCATTER phase moves the pairs there.

#include "sort/array.glsl"
#pragma workgroup GROUP_SIZE
#pragma uniform INT capacity
#pragma uniform INT has_length  // if 0, the array is full
#pragma uniform INT block_count
#pragma uniform INT digit_shift
#pragma uniform INT digit_count
#pragma uniform INT PHASE if UNIFORM_FLAGS
#pragma sampler UINT_2D pairs
#pragma image RG32UI WRITE sorted_pairs
#pragma image R32UI READ_WRITE counts
#pragma image R32UI READ_WRITE array_length

#define PHASE_COUNT 0
#define PHASE_SCAN 1
#define PHASE_SCATTER 2

int load_pair_count()
{
    return has_length != 0 ? int(imageLoad(array_length, ivec2(0)).x) : capacity;
}

int get_digit(uvec2 pair)
{
    return int(pair.x >> uint(digit_shift)) & (digit_count - 1);
}

ivec2 get_count_texel(int digit, int block)
{
    return to_scratch_texel(digit * block_count + block);
}
