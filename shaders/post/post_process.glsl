// The fused pass: bloom, lens, noise, then exposure, offset and gamma (EOG), tone mapping,
// vignette and sRGB. With HDR_ONLY it stops before EOG.
//
// The source and the target may each be a tile of the image. Positions are in pixels of the
// full image, so that tiles match.

#include "post/finite.glsl"
#include "post/noise.glsl" if NOISE
#include "post/pixels.glsl"
#include "post/srgb.glsl"
#include "post/tone.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D source
#pragma sampler FLOAT_2D bloom if BLOOM
#pragma sampler FLOAT_2D solids if SOLIDS  // added after tone mapping; of the size of `source`
#pragma image RGBA32F WRITE target
// The fields of the four-component uniforms are declared in layouts.py.
#pragma uniform IVEC4 origins
#pragma uniform VEC2 extent  // of the source; more than its size if it is a DRAFT
#pragma uniform VEC4 grade
#pragma uniform VEC4 frame
#pragma uniform VEC4 distortion if LENS
#pragma uniform VEC4 intrinsics if LENS
#pragma uniform VEC4 noise_params if NOISE
#pragma uniform INT seed if NOISE

vec4 add_bloom(vec4 color, vec2 uv)
{
#if BLOOM
    color.rgb += grade.bloom_strength * textureLod(bloom, uv, 0.0).rgb;
#endif
    return color;
}

vec2 to_source_uv(vec2 uv)
{
    return (uv * frame.image_size - vec2(origins.source_origin)) / extent;
}

vec4 sample_bilinear(vec2 uv)
{
    return clamp_to_half_range(textureLod(source, to_source_uv(uv), 0.0));
}

#if LENS
// `compute_source_bounds` in lens.py bounds the pixels that this reads.
vec2 distort_uv(vec2 uv, float channel_scale)
{
    vec2 x = 2.0 * uv - 1.0;
    vec2 y = (1.0 + channel_scale * distortion.coefficients * dot(x, x)) * x;
    vec2 distorted = intrinsics.focal_length * vec2(y.x - distortion.skew * y.y, y.y) +
                     vec2(intrinsics.principal_x, -intrinsics.principal_y);
    return 0.5 * distorted + 0.5;
}

bool is_in_image(vec2 uv)
{
    return max(abs(uv.x - 0.5), abs(uv.y - 0.5)) <= 0.5;
}

vec4 sample_distorted(vec2 uv, float channel_scale)
{
    vec2 distorted_uv = distort_uv(uv, channel_scale);
    vec4 color = add_bloom(sample_bilinear(distorted_uv), distorted_uv);
    return is_in_image(distorted_uv) ? color : vec4(0.0);
}
#endif

#if SOLIDS
vec3 sample_solids(ivec2 pixel, vec2 uv)
{
#  if LENS
    vec2 distorted_uv = distort_uv(uv, 1.0);
    vec3 color = textureLod(solids, to_source_uv(distorted_uv), 0.0).rgb;
    return is_in_image(distorted_uv) ? color : vec3(0.0);
#  else
    return texelFetch(solids, pixel - origins.source_origin, 0).rgb;
#  endif
}
#endif

vec4 compute_hdr_color(ivec2 pixel, vec2 uv)
{
#if LENS
    vec4 color = sample_distorted(uv, 1.0);
    color.r = sample_distorted(uv, 1.0 - distortion.dispersion).r;
    color.b = sample_distorted(uv, 1.0 + distortion.dispersion).b;
#elif DRAFT
    vec4 color = add_bloom(sample_bilinear(uv), uv);
#else
    vec4 color =
        add_bloom(clamp_to_half_range(texelFetch(source, pixel - origins.source_origin, 0)), uv);
#endif
    color.a = TRANSPARENT == 1 ? min(color.a, 1.0) : 1.0;
#if NOISE
    ivec2 cell = ivec2((vec2(pixel) + 0.5) * noise_params.cells_per_pixel);
    vec3 noisy = add_detector_noise(color.rgb, cell, seed, noise_params.photon_gain,
                                    noise_params.readout_sigma, noise_params.pattern_sigma);
    // Transparent, empty pixels get no noise.
    color.rgb = mix(color.rgb, noisy, max(color.a, smoothstep(0.0, 0.01, largest(color.rgb))));
#endif
    return color;
}

vec3 apply_eog(vec3 color)
{
    color = max(color * grade.gain + grade.offset, vec3(0.0));
    color = grade.inverse_gamma == 1.0 ? color : pow(color, vec3(grade.inverse_gamma));
    // The bound keeps the tone curves' squares finite at a gamma of 0.1.
    return min(color, vec3(1e12));
}

// Over white, the result is the negative of `encoded` over black.
vec4 invert_display(vec4 encoded)
{
    float alpha = max(encoded.a, largest(encoded.rgb));
#if KEEP_HUES
    return vec4(encoded.rgb + (alpha - largest(encoded.rgb) - smallest(encoded.rgb)), alpha);
#else
    return vec4(alpha - encoded.rgb, alpha);
#endif
}

vec4 compute_display_color(vec4 color, ivec2 pixel, vec2 uv)
{
    vec3 tone_mapped = tone_map(apply_eog(color.rgb));
#if MARK_CLIPPED
    // 0.9955 encodes to 254.5 of 255.
    bool too_bright = largest(tone_mapped) > 0.9955;
    bool too_dark = largest(color.rgb) > 0.0 &&
        largest(color.rgb) * grade.gain + grade.offset <= 0.0;
#endif
#if TRANSPARENT
    // A positive offset must not brighten transparent pixels.
    tone_mapped = max(tone_mapped - (1.0 - color.a) * tone_map(apply_eog(vec3(0.0))), vec3(0.0));
#endif
#if VIGNETTE
    tone_mapped *= 1.0 - frame.vignette_darkness *
        smoothstep(0.0, 1.5, dot(uv - 0.5, uv - 0.5) * frame.vignette_scale);
#endif
#if SOLIDS
    tone_mapped = min(tone_mapped + sample_solids(pixel, uv), vec3(1.0));
#endif
    vec4 encoded = vec4(srgb_encode(tone_mapped), color.a);
#if INVERT
    encoded = invert_display(encoded);
#endif
#if MARK_CLIPPED
    encoded = too_bright ? vec4(1.0, 0.0, 0.0, 1.0) : too_dark ? vec4(0.0, 0.0, 1.0, 1.0) : encoded;
#endif
    return encoded;
}

void main()
{
    if (BEYOND(PIXEL, imageSize(target))) {
        return;
    }
    ivec2 pixel = PIXEL + origins.target_origin;
    vec2 uv = (vec2(pixel) + 0.5) / frame.image_size;
    vec4 color = compute_hdr_color(pixel, uv);
#if SOLIDS && HDR_ONLY
    color.rgb += sample_solids(pixel, uv);
#endif
    imageStore(target, PIXEL, HDR_ONLY == 1 ? color : compute_display_color(color, pixel, uv));
}
