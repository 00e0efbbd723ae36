// A cell is the unit of empty-space skipping. CELL_SHIFT equals that of bricks.py.

#define CELL_SHIFT 3
#define CELL_SIZE (1 << CELL_SHIFT)
#define HUGE_VALUE 3e38
