// The colour of a mesh at one pixel, under a light fixed to the camera.

#include "scene/lib/camera.glsl"
#include "scene/lib/color.glsl"
#include "scene/lib/blend.glsl"

// The stored normal where there is one, else that of the plane through two directions.
vec3 compute_shading_normal(vec3 stored, bool front, vec3 along, vec3 across)
{
    vec3 normal = cross(normalize(along), normalize(across));
    normal *= normal.z > 0.0 ? -1.0 : 1.0;
    if (SMOOTH != 0 && dot(stored, stored) > 1e-12) {
        normal = front ? stored : -stored;
    }
    return dot(normal, normal) > 0.0 ? normalize(normal) : vec3(0.0, 0.0, -1.0);
}

// `lighting` is the ambient level, the shade exponent, and the highlight's strength and shininess.
vec3 compute_surface_color(vec3 base, vec3 normal, vec4 tint, vec4 lighting)
{
    // A colormap has already been applied per vertex.
    bool mapped = COLORMAPPED != 0 && tint.colormap_row >= 0.0;
    vec3 gained = apply_gain(base, 0.0, vec4(tint.gain, tint.offset, tint.inverse_gamma, -1.0));
    vec3 color = mapped ? base : apply_color_mapping(gained, tint.inverse_gamma, -1.0).rgb;
    if (LIT == 0) {
        return color;
    }
    vec3 light = normalize(vec3(-0.35, 0.55, -0.75));
    vec3 halfway = normalize(light + vec3(0.0, 0.0, -1.0));
    float wrapped = pow(max(0.5 * dot(normal, light) + 0.5, 1e-30), lighting.shade_exponent);
    float highlight = pow(max(dot(normal, halfway), 1e-30), lighting.shininess);
    return color * mix(wrapped, 1.0, lighting.ambient) + lighting.specular * highlight;
}

// Returns false if the fragment is discarded.
bool compute_surface_layer(vec4 color, float fade, float blend_code, float cutoff, out vec4 layer)
{
    layer = BLEND == BLEND_OPAQUE ? vec4(color.rgb * fade, 1.0)
                                  : to_layer(color.rgb, color.a * fade, blend_code);
    return fade >= 0.01 && (BLEND != BLEND_OPAQUE || color.a >= cutoff);
}
