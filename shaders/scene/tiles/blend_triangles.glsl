// Part of blend_tiles.glsl: blends up to 32 records, some of which are triangles.
//
// A triangle covers few of a tile's pixels and is expensive to shade. So each pixel first builds a
// coverage mask of the records, and then each invocation shades only the set bits of its masks.

// Each bit of `entries` selects an entry for `get_entry`.
void blend_triangles(int first, uint entries)
{
    uint coverage_masks[PIXELS];
    for (int i = 0; i < PIXELS; i++) {
        coverage_masks[i] = 0u;
    }
    while (entries != 0u) {
        int entry = findLSB(entries);
        Record record = get_entry(first, entry);
        Footprint footprint = get_footprint(record);
        for (int i = 0; i < PIXELS; i++) {
            bool inside;
            vec2 centre = get_pixel_center(i);
            compute_barycentrics(record, centre, inside);
            inside = is_kind(record, KIND_TRIANGLE) ? inside : contains_pixel(footprint, centre);
            coverage_masks[i] |= inside ? 1u << entry : 0u;
        }
        entries &= entries - 1u;
        BREAK_UNLESS(entries != 0u)
    }
    uint remaining = 0u;
    for (int i = 0; i < PIXELS; i++) {
        remaining |= coverage_masks[i];
    }
    while (remaining != 0u) {
        int pixel_index = 0;
        for (int i = 0; i < PIXELS; i++) {
            pixel_index = coverage_masks[i] != 0u ? i : pixel_index;
            remaining = coverage_masks[i] != 0u ? coverage_masks[i] : remaining;
        }
        Fragment shaded;
        Record record = get_entry(first, findLSB(remaining));
        bool drawn = shade(record, get_pixel_center(pixel_index), shaded);
        remaining = 0u;
        for (int i = 0; i < PIXELS; i++) {
            blend_fragment(drawn && i == pixel_index, shaded, record.blend_code, states[i]);
            coverage_masks[i] &= coverage_masks[i] - uint(i == pixel_index);
            remaining |= coverage_masks[i];
        }
        BREAK_UNLESS(remaining != 0u)
    }
}
