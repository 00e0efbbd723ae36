// Uses every texture unit and image unit, so that the driver rebinds them all (programs.py).

#pragma workgroup 1
#pragma sampler FLOAT_2D sampler_0
#pragma sampler FLOAT_2D sampler_1
#pragma sampler FLOAT_2D sampler_2
#pragma sampler FLOAT_2D sampler_3
#pragma sampler FLOAT_2D sampler_4
#pragma sampler FLOAT_2D sampler_5
#pragma sampler FLOAT_2D sampler_6
#pragma sampler FLOAT_2D sampler_7
#pragma sampler FLOAT_2D sampler_8
#pragma sampler FLOAT_2D sampler_9
#pragma sampler FLOAT_2D sampler_10
#pragma sampler FLOAT_2D sampler_11
#pragma sampler FLOAT_2D sampler_12
#pragma sampler FLOAT_2D sampler_13
#pragma sampler FLOAT_2D sampler_14
#pragma sampler FLOAT_2D sampler_15
#pragma image R32F WRITE image_0
#pragma image R32F WRITE image_1
#pragma image R32F WRITE image_2
#pragma image R32F WRITE image_3
#pragma image R32F WRITE image_4
#pragma image R32F WRITE image_5
#pragma image R32F WRITE image_6
#pragma image R32F WRITE image_7

#define FETCH(source) texelFetch(source, ivec2(0), 0)

void main()
{
    imageStore(image_0, ivec2(0), FETCH(sampler_0) + FETCH(sampler_8));
    imageStore(image_1, ivec2(0), FETCH(sampler_1) + FETCH(sampler_9));
    imageStore(image_2, ivec2(0), FETCH(sampler_2) + FETCH(sampler_10));
    imageStore(image_3, ivec2(0), FETCH(sampler_3) + FETCH(sampler_11));
    imageStore(image_4, ivec2(0), FETCH(sampler_4) + FETCH(sampler_12));
    imageStore(image_5, ivec2(0), FETCH(sampler_5) + FETCH(sampler_13));
    imageStore(image_6, ivec2(0), FETCH(sampler_6) + FETCH(sampler_14));
    imageStore(image_7, ivec2(0), FETCH(sampler_7) + FETCH(sampler_15));
}
