// Copies an image's texels into the texture atlas (mesh_textures.py).

#include "sort/array.glsl"
#pragma workgroup 64
#pragma sampler FLOAT_2D source
#pragma image RGBA16F WRITE atlas
#pragma uniform IVEC2 span  // texel offset in the atlas; texel count

void main()
{
    int index = get_group_index(gl_WorkGroupID) * 64 + int(gl_LocalInvocationID.x);
    if (index < span.y) {
        imageStore(atlas, to_texel(span.x + index), texelFetch(source, to_texel(index), 0));
    }
}
