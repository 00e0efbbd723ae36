// The blend equations. BLEND selects the equation of a batch (batches.py).
//
// A fragment becomes a layer: a premultiplied colour, with its coverage in alpha. With BLEND_OVER,
// a blend code of 0 or more is a volumetric absorption, and -k is normal blending of an element
// that represents k elements. A MIXED batch uses BLEND_OVER, and gives nodes of other modes the
// code -Mode / 8.

#define BLEND_SUM 0
#define BLEND_OVER 1
#define BLEND_MAX 2
#define BLEND_OPAQUE 3

#define CODE_ADDITIVE -0.375
#define CODE_MAX -0.625
#define CODE_WRITING_DEPTH -0.875

bool is_volumetric(float blend_code)
{
    return BLEND == BLEND_OVER && VOLUMETRIC != 0 && blend_code >= 0.0;
}

// An absorbing alpha is stored negated, and converts to the optical depth of equal coverage.
float get_alpha_weight(float alpha)
{
    return VOLUMETRIC != 0 && alpha < 0.0 ? -log(1.0 + max(alpha, -511.0 / 512.0)) : alpha;
}

vec4 to_layer(vec3 color, float weight, float blend_code)
{
#if BLEND == BLEND_SUM || BLEND == BLEND_MAX
    return vec4(color * weight, 0.0);
#else
    float coverage = min(weight, 1.0);
    if (is_volumetric(blend_code)) {
        float optical_depth = blend_code * weight;
        coverage = 1.0 - exp(-optical_depth);
        // A Taylor series avoids catastrophic cancellation at small optical depths.
        weight *= optical_depth < 0.03
                  ? 1.0 + optical_depth * (optical_depth / 6.0 - 0.5) : coverage / optical_depth;
    }
#if MIXED
    coverage = blend_code >= CODE_MAX && blend_code <= CODE_ADDITIVE ? 0.0 : coverage;
#endif
#if SUBSAMPLED
    if (blend_code < -1.0 && coverage > 0.0) {
        float total_coverage = 1.0 - pow(max(1.0 - coverage, 1e-30), -blend_code);
        weight *= total_coverage / coverage;
        coverage = total_coverage;
    }
#endif
    return vec4(color * weight, coverage);
#endif
}

// Associative, so a list of layers may be blended in segments. Zero is the identity.
vec4 blend_layers(vec4 behind, vec4 front)
{
#if BLEND == BLEND_SUM
    return vec4(behind.rgb + front.rgb, behind.a);
#elif BLEND == BLEND_MAX
    return vec4(max(behind.rgb, front.rgb), behind.a);
#else
    return front + (1.0 - front.a) * behind;
#endif
}
