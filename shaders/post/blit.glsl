// Draws a display image into Blender's viewport, inverting the encoding that Blender will apply.

#include "post/srgb.glsl"

#pragma sampler FLOAT_2D source
#pragma uniform VEC4 viewport_bounds   // from 0 to 1 across the viewport
#pragma uniform MAT4 color_matrix   // from linear Rec. 709 to Blender's working space
#pragma varying smooth VEC2 v_uv
#pragma output VEC4 out_color

#pragma stage vertex
void main()
{
    v_uv = vec2(ivec2(gl_VertexID & 1, gl_VertexID >> 1));
    vec2 position = mix(viewport_bounds.low, viewport_bounds.high, v_uv);
    gl_Position = vec4(2.0 * position - 1.0, 0.0, 1.0);
}

#pragma stage fragment
void main()
{
    vec4 display = textureLod(source, v_uv, 0.0);
    vec3 linear_rgb = (color_matrix * vec4(srgb_decode(display.rgb), 0.0)).rgb;
    out_color = vec4(OVERLAY == 1 ? pow(display.rgb, vec3(OVERLAY_GAMMA)) : linear_rgb, display.a);
}
