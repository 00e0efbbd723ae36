// A record is a projected element: the data needed to shade it, in STRIDE texels.
//
// layouts.py declares its fields. All kinds share a header, so that one list can mix them:
//   position, depth   in pixels and as window depth, except in triangles
//   blend_code        see blend.glsl
//   kind_and_cutters  kind + 8 x cutter mask; 0 for an element that was culled

#include "scene/lib/camera.glsl"
#include "scene/lib/color.glsl"
#include "scene/lib/blend.glsl"

#define KIND_POINT 1
#define KIND_SPLAT 2
#define KIND_CAPSULE 3
#define KIND_RIBBON 4
#define KIND_TRIANGLE 5

struct Record {
    vec4 data[STRIDE];
};

// Exceeds the hardware rasteriser's vertex snapping error.
#define FOOTPRINT_MARGIN 0.0625

vec2 to_local_frame(vec2 offset, vec2 direction)
{
    return vec2(dot(offset, direction), offset.y * direction.x - offset.x * direction.y);
}

// A rectangle around the pixels that an element touches.
struct Footprint {
    vec2 center;
    vec2 axis;   // unit vector along the first side
    vec2 extent;  // half extents
    vec2 box;    // half extents of the element's axis-aligned bounding box
};

bool contains_pixel(Footprint footprint, vec2 pixel)
{
    vec2 offset = to_local_frame(pixel - footprint.center, footprint.axis);
    return all(lessThanEqual(abs(offset), footprint.extent + FOOTPRINT_MARGIN));
}

struct Fragment {
    vec4 layer;  // see blend.glsl
    float depth;
    float profile;  // 1 at the element's centre, 0 at its edge
};

int get_kind(Record record)
{
    return int(record.kind_and_cutters) & 7;
}

// A truncated Gaussian of 2^(-d²) in the squared distance d². At the edge, rounding can make the
// difference negative.
float evaluate_gaussian(float squared_distance, float peak_weight, float edge_weight)
{
#if CAPTURE
    return min(exp2(-squared_distance) * peak_weight, 0.99);  // 3DGS limits alpha, and has no edge
#else
    return abs(exp2(-squared_distance) * peak_weight - edge_weight);
#endif
}

// Without SHARPNESS, `super_gaussian` is such a Gaussian: (100^(-p²) - 0.01) / 0.99.
#define PROFILE_SQUARED_RADIUS 6.6438562
#define PROFILE_PEAK (1.0 / 0.99)
#define PROFILE_EDGE (0.01 / 0.99)

// The profile of points and ribbons, from 1 at p = 0 to 0 at p = 1. Takes p² and β / 2.
float super_gaussian(float p_squared, float half_beta)
{
#if SHARPNESS
    p_squared = pow(max(p_squared, 1e-30), half_beta);
#endif
    return evaluate_gaussian(PROFILE_SQUARED_RADIUS * p_squared, PROFILE_PEAK, PROFILE_EDGE);
}

float get_half_beta(float sharpness)
{
    return exp2(6.0 * sharpness - 3.0);
}

#if PROJECT
void set_header(inout Record record, vec3 view, float blend_code, int kind_and_cutters)
{
    record.position = view_to_pixel(view);
    record.depth = get_window_depth(view.z);
    record.blend_code = blend_code;
    record.kind_and_cutters = float(kind_and_cutters);
}

// The node's factor on sizes. In modes that do not accumulate, a subsampled element also grows to
// cover the skipped ones' area.
float get_size_scale(Node node)
{
    bool is_widened = SUBSAMPLED != 0 && has_flag(node, WIDENED);
    return node.overrides.size_scale * (is_widened ? sqrt(float(node.source.subsample_step)) : 1.0);
}
#endif

// Black points and lines occlude nothing, unless they absorb.
bool is_black(float level, float weight, float blend_code)
{
    return !is_volumetric(blend_code) &&
           (BLEND == BLEND_OPAQUE ? level * weight : level) < BLACK_THRESHOLD;
}
