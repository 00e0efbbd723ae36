// Draws each record as a quad with the hardware rasteriser (sprites.py).

#include "lib/integers.glsl" if GUIDES
#include "sort/array.glsl"
#include "scene/primitives/primitive.glsl"
#pragma uniform INT first_element  // in draw order
#pragma uniform INT stop_element
#pragma sampler FLOAT_2D records
#pragma sampler UINT_2D order if SORTED
#pragma sampler UINT_2D element_ids if GUIDES
#pragma varying flat VEC4 v_data0
#pragma varying flat VEC4 v_data1
#pragma varying flat VEC4 v_data2
#pragma varying flat VEC4 v_data3 if SHAPED
#pragma varying flat VEC4 v_data4 if LINES
#pragma varying flat VEC4 v_data5 if LINES
#pragma varying flat VEC4 v_data6 if LINES
#pragma varying flat VEC4 v_data7 if LINES
#pragma varying flat VEC4 v_data8 if LINES
#pragma varying flat IVEC2 v_element_id if GUIDES
#pragma writes_depth if WRITES_DEPTH

// Varyings cannot be arrays.
#if LINES
#define FOR_EACH_TEXEL(DO) DO(v_data0, 0) DO(v_data1, 1) DO(v_data2, 2) DO(v_data3, 3) DO(v_data4, 4) DO(v_data5, 5) DO(v_data6, 6) DO(v_data7, 7) DO(v_data8, 8)
#elif SPLATS
#define FOR_EACH_TEXEL(DO) DO(v_data0, 0) DO(v_data1, 1) DO(v_data2, 2) DO(v_data3, 3)
#else
#define FOR_EACH_TEXEL(DO) DO(v_data0, 0) DO(v_data1, 1) DO(v_data2, 2)
#endif

#pragma stage vertex

#define STORE(name, i) name = record.data[i] = texelFetch(records, to_scratch_texel(slot * STRIDE + i), 0);

void main()
{
    int index = first_element + gl_InstanceID * QUADS + gl_VertexID / 4;
    int slot = min(index, stop_element - 1);
#if SORTED
    slot = int(texelFetch(order, to_scratch_texel(slot), 0).y);
#endif
#if GUIDES
    v_element_id = ivec2(texelFetch(element_ids, to_scratch_texel(slot), 0).xy);
#endif
    Record record;
    FOR_EACH_TEXEL(STORE)

    Footprint footprint = get_footprint(record);
    vec2 side = vec2(gl_VertexID & 1, (gl_VertexID >> 1) & 1) * 2.0 - 1.0;
    vec2 corner = side * (footprint.extent + FOOTPRINT_MARGIN);
    vec2 pixel = footprint.center + corner.x * footprint.axis +
                 corner.y * vec2(-footprint.axis.y, footprint.axis.x);
    float depth = record.depth;
#if LINES
    if (get_kind(record) >= KIND_CAPSULE) {
        float along = to_local_frame(pixel - record.position, record.segment.direction).x +
                      record.segment.overhang.x;
        float total_length = record.segment.span + dot(record.segment.overhang, vec2(1.0));
        depth = mix(depth, record.segment.depth_b, clamp(along / total_length, 0.0, 1.0));
    }
#endif
    bool drawn = index < stop_element && get_kind(record) != 0;
    gl_Position = drawn ? vec4(2.0 * vec3(pixel / camera.image.window_size, depth) - 1.0, 1.0)
                        : vec4(2.0, 2.0, 2.0, 1.0);
}

#pragma stage fragment

#include "scene/lib/depth_test.glsl"
#define LOAD(name, i) record.data[i] = name;

void main()
{
    Record record;
    FOR_EACH_TEXEL(LOAD)
    Fragment shaded;
    if (!shade(record, gl_FragCoord.xy, shaded)) {
        discard;
    }
    vec4 layer = shaded.layer;
#if WRITES_DEPTH
    // Where lines cross, the rasteriser's interpolated depth would round unlike the tile path's.
    gl_FragDepth = shaded.depth;
#endif
#if GUIDES
    // An element's faint fringe does not count as a surface.
    if (shaded.profile < 0.1) {
        discard;
    }
    vec3 view = pixel_to_view(gl_FragCoord.xy, shaded.depth), normal = vec3(0.0, 0.0, -1.0);
    ivec2 element_id = v_element_id;
#endif
#include "scene/raster/output.glsl"
}
