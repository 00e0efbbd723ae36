// Tone mapping operators: from linear HDR colour to linear colour in [0, 1].
// TONE_MAPPING is an index into viewer_config.TONE_MAPPINGS. Matrices are written by rows.

#include "post/pixels.glsl"

// Reinhard et al. 2002.
vec3 tone_reinhard(vec3 color)
{
    return color / (1.0 + color);
}

// Hejl and Burgess-Dawson's fit of film; the power undoes the display gamma built into it.
vec3 tone_cineon(vec3 color)
{
    vec3 x = max(color - 0.004, vec3(0.0));
    return pow(x * (6.2 * x + 0.5) / (x * (6.2 * x + 1.7) + 0.06), vec3(2.2));
}

// Hill's fit of ACES. Luxar's viewer brightens the input by 1 / 0.6.
vec3 tone_aces(vec3 color)
{
    mat3 to_aces = mat3(0.59719, 0.35458, 0.04823,
                        0.07600, 0.90834, 0.01566,
                        0.02840, 0.13383, 0.83777);
    mat3 to_srgb = mat3( 1.60475, -0.53108, -0.07367,
                        -0.10208,  1.10813, -0.00605,
                        -0.00327, -0.07276,  1.07602);
    vec3 x = (color / 0.6) * to_aces;
    vec3 y = (x * (x + 0.0245786) - 0.000090537) / (x * (0.983729 * x + 0.432951) + 0.238081);
    return y * to_srgb;
}

// Sobotka's AgX, with a polynomial for its sigmoid over 16.5 stops.
vec3 tone_agx(vec3 color)
{
    mat3 to_rec2020 = mat3(0.6274, 0.3293, 0.0433,
                           0.0691, 0.9195, 0.0113,
                           0.0164, 0.0880, 0.8956);
    mat3 inset = mat3(0.856627, 0.095121, 0.048252,
                      0.137319, 0.761242, 0.101439,
                      0.111898, 0.076799, 0.811302);
    mat3 outset = mat3( 1.127101, -0.110607, -0.016494,
                       -0.141330,  1.157824, -0.016494,
                       -0.141330, -0.110607,  1.251936);
    mat3 to_srgb = mat3( 1.6605, -0.5876, -0.0728,
                        -0.1246,  1.1329, -0.0083,
                        -0.0182, -0.1006,  1.1187);
    vec3 stops = log2(max((color * to_rec2020) * inset, vec3(1e-10)));
    vec3 x = clamp((stops + 12.47393) / 16.499999, 0.0, 1.0);
    vec3 y = ((15.5 * x - 40.14) * x + 31.96) * x - 6.868;
    y = ((y * x + 0.4298) * x + 0.1191) * x - 0.00232;
    return pow(max(y * outset, vec3(0.0)), vec3(2.2)) * to_srgb;
}

// Khronos PBR Neutral: colours with a peak above 0.76 are compressed and desaturated.
vec3 tone_neutral(vec3 color)
{
    float min_channel = smallest(color);
    float toe = min_channel < 0.08 ? min_channel - 6.25 * min_channel * min_channel : 0.04;
    vec3 offset_color = color - toe;
    float peak = max(largest(offset_color), 0.76);
    float new_peak = 1.0 - 0.0576 / (peak - 0.52);
    float desaturation = 1.0 - 1.0 / (0.15 * (peak - new_peak) + 1.0);
    return mix(offset_color * (new_peak / peak), vec3(new_peak), desaturation);
}

vec3 tone_map(vec3 color)
{
#if TONE_MAPPING == 2
    color = tone_reinhard(color);
#elif TONE_MAPPING == 3
    color = tone_cineon(color);
#elif TONE_MAPPING == 4
    color = tone_aces(color);
#elif TONE_MAPPING == 5
    color = tone_agx(color);
#elif TONE_MAPPING == 6
    color = tone_neutral(color);
#endif
    return clamp(color, 0.0, 1.0);
}
