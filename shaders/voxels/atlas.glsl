// A slab of a voxel grid in a 2D texture: one tile for each x, with y across it and z up it.

#pragma uniform INT first_slice
#pragma uniform INT end_slice
#pragma uniform IVEC2 tile_counts
#pragma uniform IVEC2 tile_size

// Returns the first texel of the tile of the grid's slice `x`.
ivec2 get_tile_origin(int x)
{
    int tile = x - first_slice;
    return ivec2(tile % tile_counts.x, tile / tile_counts.x) * tile_size;
}
