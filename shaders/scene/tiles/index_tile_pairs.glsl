// Indexes the sorted pairs for blend_tiles.glsl (tiles.py).
//
// `macrotile_lists` gets each macrotile's range of pairs. `hit_masks` gets a word for each group of
// 32 pairs and each tile of a macrotile, with the bits of the pairs whose element overlaps that
// tile. An invocation writes one group's words for a block of 8 x 4 tiles.

#include "sort/array.glsl"
#include "scene/tiles/tile_bounds.glsl"
#include "scene/tiles/radiance_bound.glsl"
#pragma workgroup 64
#pragma uniform INT macrotile_columns
#pragma uniform INT macrotile_count
#pragma uniform INT mask_stride  // the words of one tile
#pragma sampler UINT_2D pairs
#pragma sampler UINT_2D array_length
#pragma sampler UINT_2D tile_bounds
#pragma image R32UI WRITE hit_masks
#pragma image RGBA32UI WRITE macrotile_lists

#define BLOCK_COLUMNS (MACRO_COLUMNS / 8)
#define BLOCKS (BLOCK_COLUMNS * MACRO_ROWS / 4)

ivec2 fetch_pair(int index)
{
    return ivec2(texelFetch(pairs, to_scratch_texel(index), 0).xy);
}

// Returns the first pair of `macrotile` and of the next one. Searching for both hides latency.
ivec2 find_pair_range(int macrotile, int pair_count)
{
    ivec2 range = ivec2(0);
    for (int stride = pair_count > 0 ? 1 << findMSB(pair_count) : 0; stride > 0; stride /= 2) {
        ivec2 probe = min(range + stride, ivec2(pair_count));
        range.x = fetch_pair(probe.x - 1).x < macrotile ? probe.x : range.x;
        range.y = fetch_pair(probe.y - 1).x <= macrotile ? probe.y : range.y;
    }
    return range;
}

// Returns a bit for each tile of the block at `origin`, in tiles from its macrotile's corner.
uint compute_block_mask(int index, ivec2 origin)
{
    ivec2 pair = fetch_pair(index);
    TileBounds bounds = unpack_bounds(texelFetch(tile_bounds, to_scratch_texel(pair.y), 0));
    int row = int((float(pair.x) + 0.5) / float(macrotile_columns));  // faster than in integers
    origin += ivec2(pair.x - row * macrotile_columns, row) * MACRO_SIZE;
    ivec2 low = clamp(bounds.low - origin, ivec2(0), ivec2(8, 4));
    ivec2 stop = clamp(bounds.high + 1 - origin, ivec2(0), ivec2(8, 4));
    float start = get_strip_start(bounds, origin.y) - float(origin.x);
    uint mask = 0u;
    for (int y = 0; y < 4; y++) {
        vec2 strip = start + bounds.strip_slope * float(y) + vec2(0.0, bounds.strip_width + 1.0);
        uvec2 columns = uvec2(clamp(strip, float(low.x), float(stop.x)));
        uint row_mask = (1u << columns.y) - (1u << columns.x);
        mask |= y >= low.y && y < stop.y ? row_mask << uint(8 * y) : 0u;
    }
    return mask;
}

void write_hit_masks(int group, int block, int pair_count)
{
    ivec2 origin = ivec2(block % BLOCK_COLUMNS * 8, block / BLOCK_COLUMNS * 4);
    uint words[32];
    for (int tile = 0; tile < 32; tile++) {
        words[tile] = 0u;
    }
    // Four pairs at a time, so that their fetches overlap.
    for (int first = 32 * group; first < min(32 * group + 32, pair_count); first += 4) {
        // Nibble n of `nibbles[k]` holds the four pairs' bits for tile 4 n + k.
        uvec4 nibbles = uvec4(0u);
        for (int i = 0; i < 4; i++) {
            uint mask = compute_block_mask(min(first + i, pair_count - 1), origin);
            nibbles |= (uvec4(mask) >> uvec4(0u, 1u, 2u, 3u) & 0x11111111u) << uint(i);
        }
        for (int tile = 0; tile < 32; tile++) {
            words[tile] |= (nibbles[tile % 4] >> uint(tile / 4 * 4) & 15u) << uint(first % 32);
        }
    }
    for (int tile = 0; tile < 32; tile++) {
        int tile_index = (origin.y + tile / 8) * MACRO_COLUMNS + origin.x + tile % 8;
        imageStore(hit_masks, to_scratch_texel(tile_index * mask_stride + group),
                   uvec4(words[tile]));
    }
}

void main()
{
    int invocation = get_group_index(gl_WorkGroupID) * 64 + int(gl_LocalInvocationID.x);
    int pair_count = int(texelFetch(array_length, ivec2(0), 0).x);
    int block_index = invocation - macrotile_count;
    if (block_index < 0) {
        uvec2 range = uvec2(find_pair_range(invocation, pair_count));
        imageStore(macrotile_lists, to_scratch_texel(invocation),
                   uvec4(range, floatBitsToUint(load_radiance_bound()), 0u));
    }
    else if (block_index / BLOCKS * 32 < pair_count) {
        write_hit_masks(block_index / BLOCKS, block_index % BLOCKS, pair_count);
    }
}
