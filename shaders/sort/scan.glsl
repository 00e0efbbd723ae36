// An exclusive prefix sum (sort.py).
//
// SCAN_LANES invocations process a block of values. Upsweep passes write each block's sum, then
// the block sums of those, and so on; `pyramid` holds all these levels, concatenated. The DOWNSWEEP
// pass adds up what precedes its block in each level, and writes the offsets. A single lane needs
// no shared memory. Sums saturate at 2^31 - 1.

#include "sort/array.glsl"
#include "sort/workgroup_scan.glsl"
#pragma workgroup GROUP_SIZE
#pragma uniform INT max_count  // with INDIRECT, `order` may end sooner
#pragma uniform INT first_value
#pragma uniform INT first_copy  // in `sum_copies`
#pragma uniform INT DOWNSWEEP if UNIFORM_FLAGS
#pragma uniform INT INDIRECT if UNIFORM_FLAGS
#pragma sampler UINT_2D values
#pragma sampler UINT_2D order
#pragma sampler UINT_2D order_length
#pragma sampler UINT_2D pyramid
#pragma image R32UI WRITE target
#pragma image R32UI WRITE sum_copies  // of the block sums or, with DOWNSWEEP, of the total

#define BLOCK (SCAN_LANES * VALUES_PER_LANE)

uint fetch_value(int index, int count)
{
    int source = index < count ? first_value + index : 0;
    if (INDIRECT != 0) {
        source = int(texelFetch(order, to_scratch_texel(source), 0).y);
    }
    uint value = texelFetch(values, to_scratch_texel(index < count ? source : 0), 0).x;
    return index < count ? value : 0u;
}

// Returns one lane's part of the sum of all earlier blocks.
uint sum_earlier_blocks(int block, int lane)
{
    uint partial_sum = 0u;
    int start = 0, last = max_count / BLOCK;  // of a level
    for (int level_index = block; level_index > 0; level_index /= BLOCK) {
        for (int index = level_index - level_index % BLOCK + lane; index < level_index;
             index += SCAN_LANES) {
            partial_sum = add_saturated(partial_sum,
                                        texelFetch(pyramid, to_scratch_texel(start + index), 0).x);
        }
        start += last + 1;
        last /= BLOCK;
    }
    return partial_sum;
}

void main()
{
    int invocation = get_group_index(gl_WorkGroupID) * GROUP_SIZE + int(gl_LocalInvocationID.x);
    int block = invocation / SCAN_LANES, lane = invocation % SCAN_LANES;
    int first = invocation * VALUES_PER_LANE, count = max_count;
    if (INDIRECT != 0) {
        count = clamp(int(texelFetch(order_length, ivec2(0), 0).x) - first_value, 0, max_count);
    }
    // One offset more than there are values: the last is the total.
    if (block * BLOCK > count) {
        return;
    }
    uint lane_values[VALUES_PER_LANE], lane_sum = 0u;
    for (int i = 0; i < VALUES_PER_LANE; i++) {
        lane_values[i] = fetch_value(first + i, count);
        lane_sum = add_saturated(lane_sum, lane_values[i]);
    }
    uint offset = DOWNSWEEP != 0 ? sum_earlier_blocks(block, lane) : 0u;
#if SCAN_LANES > 1
    scan_workgroup(offset, lane);
    offset = get_workgroup_total();
    offset = add_saturated(offset, scan_workgroup(lane_sum, lane));
#endif
    if (DOWNSWEEP == 0) {
        if (lane == SCAN_LANES - 1) {
            imageStore(target, to_scratch_texel(block), uvec4(add_saturated(offset, lane_sum)));
            imageStore(sum_copies, to_scratch_texel(first_copy + block),
                       uvec4(add_saturated(offset, lane_sum)));
        }
        return;
    }
    for (int i = 0; i < VALUES_PER_LANE; i++) {
        if (first + i <= count) {
            imageStore(target, to_scratch_texel(first + i), uvec4(offset));
        }
        offset = add_saturated(offset, lane_values[i]);
    }
    if (first <= count && count < first + VALUES_PER_LANE) {
        imageStore(sum_copies, to_scratch_texel(first_copy), uvec4(offset));
    }
}
