// Copies the bits of a float texture to an integer image (float_bits.py).

#pragma workgroup 1
#pragma sampler FLOAT_2D source
#pragma image R32UI WRITE target

void main()
{
    ivec2 texel = ivec2(gl_GlobalInvocationID.xy);
    imageStore(target, texel, uvec4(floatBitsToUint(texelFetch(source, texel, 0).x)));
}
