// Lines as capsules: round-ended strokes whose joints are not drawn twice.
//
// Adjacent capsules are separated by the bisector plane of their joint. On its own side a capsule
// draws its full profile. On the neighbour's side it draws only its excess over the neighbour's
// profile, and only at joints where that is visible.
//
// Each end of a record is a `joint`: the plane's unit normal, pointing out of the segment (zero at
// a free end); the neighbour's length (0 to skip its side); and its radius at its far end.

#include "scene/primitives/segment.glsl"

// Squared distance to a capsule's axis over its squared radius there.
float compute_capsule_q(vec2 offset, float span, vec2 radii)
{
    float along = clamp(offset.x, 0.0, span);
    float radius = mix(radii.x, radii.y, along / max(span, 1e-4));
    offset.x -= along;
    return dot(offset, offset) / (radius * radius);
}

float compute_capsule_profile(float q, float exponent)
{
    float inside = max(1.0 - q, 0.0);
#if SHARPNESS
    return inside > 0.0 ? pow(inside, exponent) : 0.0;
#else
    return inside * inside;
#endif
}

// `inward` is 1 at A and -1 at B: the x of the direction from the joint into this segment.
float blend_joint(float profile, vec2 offset, vec4 joint, float inward, float radius,
                  float exponent)
{
    bool is_free_end = dot(joint.normal, joint.normal) == 0.0;
    float ownership = is_free_end ? 1.0 : clamp(0.5 - dot(offset, joint.normal), 0.0, 1.0);
    float excess = 0.0;
    if (JOINTS != 0 && joint.neighbour_length > 0.0 && ownership < 1.0) {
        vec2 neighbour = reflect(vec2(inward, 0.0), joint.normal);
        float q = compute_capsule_q(to_local_frame(offset, neighbour), joint.neighbour_length,
                                    vec2(radius, joint.neighbour_radius));
        // Where the profiles are equal, rounding must not leave a residue that would write depth.
        excess = max(profile - compute_capsule_profile(q, exponent) - 1e-5, 0.0);
    }
    return mix(excess, profile, ownership);
}

bool shade_capsule(Record record, vec2 pixel, out Fragment shaded)
{
    vec2 offset = to_local_frame(pixel - record.position, record.segment.direction);
    vec2 radii = record.segment.half_widths, overhang = record.segment.overhang;
    float span = record.segment.span, q = compute_capsule_q(offset, span, radii);
    if (q >= 1.0 || offset.x < -overhang.x || offset.x > span + overhang.y) {
        return false;
    }
    // Attributes take their end values on the enclosing rectangle, as in the viewer.
    float fraction = (offset.x + overhang.x) / (span + overhang.x + overhang.y);
    float sharpness = mix(record.segment.sharpness.x, record.segment.sharpness.y,
                          correct_perspective(record, fraction));
    float exponent = exp2(3.0 - 4.0 * sharpness), profile = compute_capsule_profile(q, exponent);
    profile = blend_joint(profile, offset, record.segment.end_a, 1.0, radii.x, exponent);
    offset.x -= span;
    shaded.profile = blend_joint(profile, offset, record.segment.end_b, -1.0, radii.y, exponent);
    return shade_segment(record, pixel, fraction, shaded.profile, shaded);
}

#if PROJECT
// Gives a capsule the same integrated intensity as the equivalent ribbon.
#define RADIUS_PER_HALF_WIDTH 0.6590102

// Returns the end's texel, and in `overhang` how far the quad extends beyond the end.
vec4 pack_capsule_end(SegmentEnd end, float other_width, float inward, out float overhang)
{
    vec3 raw = RADIUS_PER_HALF_WIDTH * vec3(end.width, other_width, end.neighbour_width);
    float radius = clamp_size(raw.x), other = clamp_size(raw.y), neighbour = clamp_size(raw.z);
    float padded = max(radius, other) + 0.5;
    vec2 normal = end.neighbour - vec2(inward, 0.0);
    if (end.neighbour_id == CUT_END) {
        overhang = 0.5;
        return vec4(-inward, 0.0, 0.0, 0.0);
    }
    if (end.neighbour_id == FREE_END || length(normal) <= 0.001) {
        overhang = padded;
        return vec4(0.0);
    }
    normal = normalize(normal);
    bool sharp = end.neighbour.x * inward > 0.5;
    bool visible = padded > 4.0 * camera.image.pixel_ratio ||
        (sharp && min(raw.x, raw.y) >= get_min_size());
    bool uneven = abs(neighbour - radius) > 0.02 * radius || other > 1.02 * radius ||
                  end.neighbour_length < 2.0 * radius || sharp;
    bool both_sides = visible && uneven;
    overhang = padded * (both_sides ? 1.0 : abs(normal.y)) + 0.5;
    return vec4(normal, both_sides ? end.neighbour_length : 0.0, neighbour);
}

bool project_element(Node node, int element, out Record record, out float z)
{
    SegmentEnd a, b;
    bool visible = project_segment(node, element, record, z, a, b);
    float overhang_a, overhang_b;
    record.segment.end_a = pack_capsule_end(a, b.width, 1.0, overhang_a);
    record.segment.end_b = pack_capsule_end(b, a.width, -1.0, overhang_b);
    vec2 raw = RADIUS_PER_HALF_WIDTH * record.segment.half_widths;
    vec2 fade = record.segment.fades * min(raw / get_min_size(), vec2(1.0));
    record.kind_and_cutters += float(KIND_CAPSULE);
    record.segment.half_widths = vec2(clamp_size(raw.x), clamp_size(raw.y));
    record.segment.fades = fade;
    record.segment.overhang = vec2(overhang_a, overhang_b);
    return visible;
}
#endif
