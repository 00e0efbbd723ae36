// The depth test for passes that cannot use the hardware depth test.

#pragma sampler FLOAT_2D depth_limit if DEPTH_TEST

// A few ULPs, so that an element coplanar with a mesh is visible.
#define DEPTH_BIAS 2.5e-7

float fetch_depth_limit(ivec2 pixel)
{
#if DEPTH_TEST
    return texelFetch(depth_limit, min(pixel, textureSize(depth_limit, 0) - 1), 0).x + DEPTH_BIAS;
#else
    return 1.0;
#endif
}
