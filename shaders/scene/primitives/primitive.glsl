// Dispatches the footprint and shading functions on the primitive kind of a record.

#include "scene/primitives/point.glsl" if POINTS
#include "scene/primitives/splat.glsl" if SPLATS
#include "scene/primitives/capsule.glsl" if CAPSULES
#include "scene/primitives/ribbon.glsl" if RIBBONS
#include "scene/primitives/triangle.glsl" if MESH

#define KINDS (POINTS + SPLATS + CAPSULES + RIBBONS + MESH)

// With one kind in the batch, this is a compile-time constant.
bool is_kind(Record record, int kind)
{
    return KINDS == 1 || get_kind(record) == kind;
}

Footprint get_footprint(Record record)
{
    Footprint footprint;
#if CAPSULES || RIBBONS
    footprint = get_segment_footprint(record);
#endif
#if MESH
    if (is_kind(record, KIND_TRIANGLE)) {
        footprint = get_triangle_footprint(record);
    }
#endif
#if POINTS
    if (is_kind(record, KIND_POINT)) {
        footprint = get_point_footprint(record);
    }
#endif
#if SPLATS
    if (is_kind(record, KIND_SPLAT)) {
        footprint = get_splat_footprint(record);
    }
#endif
    return footprint;
}

// False where the element draws nothing.
bool shade(Record record, vec2 pixel, out Fragment shaded)
{
#if MESH
    if (is_kind(record, KIND_TRIANGLE)) {
        return shade_triangle(record, pixel, shaded);
    }
#endif
#if POINTS
    if (is_kind(record, KIND_POINT)) {
        return shade_point(record, pixel, shaded);
    }
#endif
#if SPLATS
    if (is_kind(record, KIND_SPLAT)) {
        return shade_splat(record, pixel, shaded);
    }
#endif
#if CAPSULES
    if (is_kind(record, KIND_CAPSULE)) {
        return shade_capsule(record, pixel, shaded);
    }
#endif
#if RIBBONS
    if (is_kind(record, KIND_RIBBON)) {
        return shade_ribbon(record, pixel, shaded);
    }
#endif
    return false;
}
