// The tiles that an element overlaps: those of its bounding box within a strip along its axis.
//
// A tile has TILE_WIDTH x TILE_HEIGHT pixels, and a macrotile MACRO_COLUMNS x MACRO_ROWS tiles.
// An element is listed in an equal number of macrotiles in each of consecutive rows, so its n-th
// macrotile is found without a loop.

#define TILE_SIZE ivec2(TILE_WIDTH, TILE_HEIGHT)
#define MACRO_SIZE ivec2(MACRO_COLUMNS, MACRO_ROWS)
#define MAX_STRIP_WIDTH 4095.0

// In tiles. In row y, the strip starts at `strip_start` + `strip_slope` * (y - low.y).
struct TileBounds {
    ivec2 low;
    ivec2 high;
    float strip_start;
    float strip_slope;
    float strip_width;  // a multiple of 1/16
};

// Tile coordinates take 12 bits each, and the strip's width the remaining 16.
uvec4 pack_bounds(TileBounds bounds)
{
    uint width = uint(bounds.strip_width * 16.0);
    uvec2 box = uvec2(bounds.low | bounds.high << 12) | uvec2(width, width >> 8) << 24;
    return uvec4(box, floatBitsToUint(vec2(bounds.strip_start, bounds.strip_slope)));
}

TileBounds unpack_bounds(uvec4 texel)
{
    TileBounds bounds;
    bounds.low = ivec2(texel.xy & 0xFFFu);
    bounds.high = ivec2(texel.xy >> 12 & 0xFFFu);
    bounds.strip_start = uintBitsToFloat(texel.z);
    bounds.strip_slope = uintBitsToFloat(texel.w);
    bounds.strip_width = float(texel.x >> 24 | texel.y >> 24 << 8) / 16.0;
    return bounds;
}

float get_strip_start(TileBounds bounds, int row)
{
    return bounds.strip_start + bounds.strip_slope * float(row - bounds.low.y);
}

ivec2 count_box_macrotiles(TileBounds bounds)
{
    return bounds.high / MACRO_SIZE - bounds.low / MACRO_SIZE + 1;
}

int count_macrotiles(TileBounds bounds)
{
    float width = bounds.strip_width + abs(bounds.strip_slope) * float(MACRO_ROWS - 1);
    ivec2 size = count_box_macrotiles(bounds);
    return size.y * min(size.x, int(ceil(width / float(MACRO_COLUMNS))) + 1);
}

// `column_count` is the result of `count_macrotiles` per row.
ivec2 get_nth_macrotile(TileBounds bounds, int column_count, int n)
{
    int row = bounds.low.y / MACRO_ROWS + n / column_count;
    float start = min(get_strip_start(bounds, row * MACRO_ROWS),
                      get_strip_start(bounds, row * MACRO_ROWS + MACRO_ROWS - 1));
    int column = int(clamp(start / float(MACRO_COLUMNS), float(bounds.low.x / MACRO_COLUMNS),
                           float(bounds.high.x / MACRO_COLUMNS - column_count + 1)));
    return ivec2(column + n % column_count, row);
}

#if PROJECT
// `low` and `high` are the corner pixels of the bounding box.
TileBounds compute_bounds(Footprint footprint, ivec2 low, ivec2 high)
{
    TileBounds bounds;
    bounds.low = low / TILE_SIZE;
    bounds.high = high / TILE_SIZE;

    // The strip as it crosses the pixel centres of one row of tiles, with half a pixel to spare.
    float rise = max(abs(footprint.axis.y), 1e-4);
    float slope = footprint.axis.x * sign(footprint.axis.y) / rise;
    float half_width = (footprint.extent.y + FOOTPRINT_MARGIN) / rise +
                       0.5 * abs(slope) * float(TILE_HEIGHT - 1);
    float row_center = (float(bounds.low.y) + 0.5) * float(TILE_HEIGHT);
    float start = footprint.center.x + slope * (row_center - footprint.center.y) - half_width;
    float width = ceil(half_width * (32.0 / float(TILE_WIDTH))) / 16.0;
    bool has_strip = width < MAX_STRIP_WIDTH && abs(footprint.axis.y) > 1e-4;
    bounds.strip_start = has_strip ? start / float(TILE_WIDTH) : float(bounds.low.x);
    bounds.strip_slope = has_strip ? slope * float(TILE_HEIGHT) / float(TILE_WIDTH) : 0.0;
    bounds.strip_width = has_strip ? width : MAX_STRIP_WIDTH;
    return bounds;
}
#endif
