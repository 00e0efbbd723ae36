// A radix sort pass with one workgroup per block. In the SCAN phase a workgroup takes one digit:
// it replaces the blocks' counts with their prefix sum, and appends the digit's total.
//
// Blender exposes no subgroup operations. Instead, each warp of 32 invocations ranks a contiguous
// part of the block, 32 pairs at a time: an invocation sets its own bit in a mask for its digit,
// and the number of bits below that one is its rank among equal digits.

#define SCAN_LANES GROUP_SIZE
#include "sort/radix.glsl"
#include "sort/workgroup_scan.glsl"

#define WARPS (GROUP_SIZE / 32)
#define PAIRS_PER_LANE (BLOCK / GROUP_SIZE)

GROUP_SHARED uint warp_counts[WARPS * DIGITS];
GROUP_SHARED uint digit_masks[WARPS * DIGITS];

ivec2 get_total_texel(int digit)
{
    return get_count_texel(digit_count, digit);
}

void scan_digit_counts(int digit, int lane)
{
    int run_length = (block_count + GROUP_SIZE - 1) / GROUP_SIZE;
    int first = lane * run_length, stop = min(first + run_length, block_count);
    uint run_sum = 0u;
    for (int block = first; block < stop; block++) {
        run_sum += imageLoad(counts, get_count_texel(digit, block)).x;
    }
    uint offset = scan_workgroup(run_sum, lane);
    for (int block = first; block < stop; block++) {
        uint count = imageLoad(counts, get_count_texel(digit, block)).x;
        imageStore(counts, get_count_texel(digit, block), uvec4(offset));
        offset += count;
    }
    if (lane == 0) {
        imageStore(counts, get_total_texel(digit), uvec4(get_workgroup_total()));
    }
}

// Replaces `warp_counts` with the output offset of each warp's first pair of each digit.
void compute_output_offsets(int block, int lane)
{
    uint earlier_total = 0u;
    for (int first = 0; first < digit_count; first += GROUP_SIZE) {
        int digit = min(first + lane, digit_count - 1);
        bool is_valid = first + lane < digit_count;
        uint digit_total = imageLoad(counts, get_total_texel(digit)).x;
        uint offset = earlier_total + imageLoad(counts, get_count_texel(digit, block)).x;
        offset += scan_workgroup(is_valid ? digit_total : 0u, lane);
        earlier_total += get_workgroup_total();
        for (int warp = 0; warp < WARPS && is_valid; warp++) {
            uint count = warp_counts[warp * DIGITS + digit];
            warp_counts[warp * DIGITS + digit] = offset;
            offset += count;
        }
    }
    if (block == 0 && lane == 0) {
        imageStore(array_length, ivec2(0), uvec4(earlier_total));
    }
    barrier();
}

void main()
{
    int block = get_group_index(gl_WorkGroupID), lane = int(gl_LocalInvocationID.x);
    if (PHASE == PHASE_SCAN) {
        scan_digit_counts(block, lane);
        return;
    }
    int pair_count = load_pair_count();
    if (block >= block_count || (PHASE == PHASE_SCATTER && block * BLOCK > pair_count)) {
        return;
    }
    int warp = lane / 32, first = block * BLOCK + warp * 32 * PAIRS_PER_LANE + lane % 32;
    uvec2 lane_pairs[PAIRS_PER_LANE];
    for (int i = 0; i < PAIRS_PER_LANE; i++) {
        int index = first + 32 * i;
        lane_pairs[i] = texelFetch(pairs, to_scratch_texel(index < pair_count ? index : 0), 0).xy;
        lane_pairs[i].y = index < pair_count ? lane_pairs[i].y : CULLED;
    }
    for (int digit = lane % 32; digit < digit_count; digit += 32) {
        warp_counts[warp * DIGITS + digit] = digit_masks[warp * DIGITS + digit] = 0u;
    }
    barrier();

    if (PHASE == PHASE_COUNT) {
        for (int i = 0; i < PAIRS_PER_LANE; i++) {
            if (lane_pairs[i].y != CULLED) {
                atomicAdd(warp_counts[get_digit(lane_pairs[i])], 1u);
            }
        }
        barrier();
        for (int digit = lane; digit < digit_count; digit += GROUP_SIZE) {
            imageStore(counts, get_count_texel(digit, block), uvec4(warp_counts[digit]));
        }
        return;
    }
    uint ranks[PAIRS_PER_LANE], lane_bit = 1u << uint(lane % 32);
    for (int i = 0; i < PAIRS_PER_LANE; i++) {
        int counter = warp * DIGITS + get_digit(lane_pairs[i]);
        if (lane_pairs[i].y != CULLED) {
            atomicXor(digit_masks[counter], lane_bit);
        }
        barrier();
        uint mask = digit_masks[counter];
        ranks[i] = warp_counts[counter] + uint(bitCount(mask & (lane_bit - 1u)));
        barrier();
        // The digit's last lane clears the mask. XOR commutes with the next iteration's bits.
        if (mask >> uint(lane % 32) == 1u) {
            warp_counts[counter] = ranks[i] + 1u;
            atomicXor(digit_masks[counter], mask);
        }
    }
    compute_output_offsets(block, lane);
    for (int i = 0; i < PAIRS_PER_LANE; i++) {
        uint destination = warp_counts[warp * DIGITS + get_digit(lane_pairs[i])] + ranks[i];
        if (lane_pairs[i].y != CULLED) {
            imageStore(sorted_pairs, to_scratch_texel(int(destination)),
                       uvec4(lane_pairs[i], 0u, 0u));
        }
    }
}
