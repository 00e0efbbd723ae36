// Written by packed_pools.py. Each block has 17 entries: its 16 columns, then its element count.

struct PackedFormats {
    ivec4 entries[544];
};
