// Gain, offset and gamma (GOG), and colormaps. `tint` is the field of that name in `Node`.

#pragma sampler FLOAT_2D colormaps if COLORMAPPED

// Points, lines and splats darker than this are dropped.
#define BLACK_THRESHOLD 1e-4

float max_component(vec3 color)
{
    return max(color.r, max(color.g, color.b));
}

// The linear part of GOG, which may be applied before interpolation. On a colormapped node every
// channel of the result is the position in the colormap's window.
vec3 apply_gain(vec3 color, float scalar, vec4 tint)
{
#if COLORMAPPED
    if (tint.colormap_row >= 0.0) {
        return vec3((scalar - tint.offset) * tint.gain);
    }
#endif
    return color * tint.gain + tint.offset;
}

vec3 apply_gamma(vec3 color, float inverse_gamma)
{
    // The lower bound keeps pow defined; `sign` restores zero.
    return inverse_gamma == 1.0 ? color
                                : sign(color) * pow(max(color, vec3(1e-37)), vec3(inverse_gamma));
}

// The nonlinear part. Returns the colour, and in w its largest channel before gamma.
vec4 apply_color_mapping(vec3 gained, float inverse_gamma, float colormap_row)
{
    vec3 floored = max(gained, vec3(0.0));
    vec3 color = apply_gamma(floored, inverse_gamma);
#if COLORMAPPED
    if (colormap_row >= 0.0) {
        float coordinate = clamp(256.0 * color.r - 0.5, 0.0, 255.0);
        int entry = min(int(coordinate), 254), row = int(colormap_row);
        color = mix(texelFetch(colormaps, ivec2(entry, row), 0).rgb,
                    texelFetch(colormaps, ivec2(entry + 1, row), 0).rgb,
                    coordinate - float(entry));
        floored = color;
    }
#endif
    return vec4(color, max_component(floored));
}
