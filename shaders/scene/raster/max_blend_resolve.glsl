// Blends three depth buffers, holding the maxima of red, green and blue, into the colour target.

#include "scene/lib/blend.glsl"
#include "scene/raster/max_blend_scale.glsl"
#pragma workgroup 32 8
#pragma sampler FLOAT_2D red
#pragma sampler FLOAT_2D green
#pragma sampler FLOAT_2D blue
#pragma image RGBA32F READ_WRITE color_target

void main()
{
    ivec2 pixel = ivec2(gl_GlobalInvocationID.xy);
    if (all(lessThan(pixel, textureSize(red, 0)))) {
        vec3 maximum = vec3(texelFetch(red, pixel, 0).x,
                         texelFetch(green, pixel, 0).x,
                         texelFetch(blue, pixel, 0).x);
        vec4 layer = vec4(maximum / DEPTH_PER_UNIT, 0.0);
        imageStore(color_target, pixel, blend_layers(imageLoad(color_target, pixel), layer));
    }
}
