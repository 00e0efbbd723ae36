// Replaces pixels.glsl in a pass that bands.py dispatches in bands of rows.

#define BANDED 1
#include "post/pixels.glsl"
#pragma uniform INT first_row
