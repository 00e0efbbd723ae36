// Writes a texture's size as seen by shaders, and its first texel. Fetching the texel waits for
// pending writes to the texture (textures.py).

#pragma workgroup 1
#pragma sampler FLOAT_2D source if FLOATS
#pragma sampler UINT_2D source if INTEGERS
#pragma image RGBA32F WRITE results
#pragma uniform INT slot

void main()
{
    vec2 texel = vec2(texelFetch(source, ivec2(0), 0).xy);
    imageStore(results, ivec2(slot, 0), vec4(vec2(textureSize(source, 0)), texel));
}
