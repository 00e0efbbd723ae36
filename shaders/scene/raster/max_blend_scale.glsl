// Blender has no maximum blend mode, but a depth test keeps a maximum, one channel at a time.
// Depths are at most 1, so HDR colour is scaled by a power of two, which is lossless.
#define DEPTH_PER_UNIT (1.0 / 1048576.0)
