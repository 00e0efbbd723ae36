// Fills an image with a value, or with a depth buffer's contents. Blender's own `clear` goes
// through the rasteriser, which on data-centre GPUs takes as long as the rest of a frame.

#pragma workgroup 32 8
#pragma uniform VEC4 value
#pragma sampler FLOAT_2D source if COPY
#pragma image RGBA32F WRITE color if COLOR
#pragma image R32F WRITE depths if DEPTH
#pragma image R32UI WRITE words if WORDS

void main()
{
    ivec2 pixel = ivec2(gl_GlobalInvocationID.xy);
#if COLOR
    if (all(lessThan(pixel, imageSize(color)))) {
        imageStore(color, pixel, value);
    }
#elif WORDS
    if (all(lessThan(pixel, imageSize(words)))) {
        imageStore(words, pixel, uvec4(value));
    }
#else
    if (all(lessThan(pixel, imageSize(depths)))) {
#if COPY
        imageStore(depths, pixel, texelFetch(source, pixel, 0));
#else
        imageStore(depths, pixel, value);
#endif
    }
#endif
}
