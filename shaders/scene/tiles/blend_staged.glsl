// Part of blend_tiles.glsl: the lanes fetch 32 records at a time into shared memory.

GROUP_SHARED uint window_masks[LANES];
// A round blends up to 32 hits. A lane votes by writing the round's index.
int round_index;
GROUP_SHARED int unsaturated_round;
GROUP_SHARED int cropped_round;

// Returns the position in the window of its hit number `rank`.
int find_hit(uint rank)
{
    int word = 0;
    for (int stride = LANES / 2; stride > 0; stride /= 2) {
        word += running_sums[word + stride - 1] <= rank ? stride : 0;
    }
    uint mask = window_masks[word];
    // The hit is the highest bit but `later_count`.
    int later_count = int(running_sums[word] - rank) - 1, bit = 0;
    for (int stride = 16; stride > 0; stride /= 2) {
        bit += bitCount(mask >> uint(bit + stride)) > later_count ? stride : 0;
    }
    return 32 * word + bit;
}

#include "scene/tiles/blend_gaussians.glsl" if GAUSSIANS

// Stages and blends `count` hits of the window at `group`, from number `first`.
void blend_hits(int group, int first, int count)
{
    // Spare lanes repeat the last record.
    int position = 32 * group + find_hit(uint(first + min(lane, count - 1)));
    Record record = fetch_record(to_blending_order(position));
#if GAUSSIANS
    if (!has_cropped_splat(record)) {
        blend_gaussians(convert_record(record), count);
        return;
    }
#endif
    for (int start = 0; start < count; start += STAGED_RECORDS) {
        barrier();
        if (lane >= start && lane < start + STAGED_RECORDS) {
            for (int i = 0; i < STRIDE; i++) {
                staged[i * STAGED_RECORDS + lane - start] = record.data[i];
            }
        }
        barrier();
#if MESH
        blend_triangles(0, 0xFFFFFFFFu >> uint(32 - count));
#else
        for (int entry = 0; entry < min(count - start, STAGED_RECORDS); entry++) {
            blend_record(get_entry(0, entry));
        }
#endif
        BREAK_UNLESS(STAGED_RECORDS < LANES)
    }
}

// Blends the hits at the positions in `range`, in windows of one hit mask per lane.
void blend_range(ivec2 range)
{
    unsaturated_round = cropped_round = round_index = 0;
    uint prefetched = fetch_hit_mask((range.x >> 5) + lane, range);
    for (int group = range.x >> 5; 32 * group < range.y; group += LANES) {
        window_masks[lane] = prefetched;
        uint lane_hit_count = uint(bitCount(prefetched));
        prefetched = fetch_hit_mask(group + LANES + lane, range);
        scan_workgroup(lane_hit_count, lane);
        int hit_count = int(get_workgroup_total());
        for (int first = 0; first < hit_count; first += LANES) {
            round_index++;
            if (SATURATES != 0 && !are_pixels_saturated()) {
                unsaturated_round = round_index;
            }
            barrier();
            if (SATURATES != 0 && unsaturated_round != round_index) {
                return;
            }
            blend_hits(group, first, min(hit_count - first, LANES));
        }
    }
}
