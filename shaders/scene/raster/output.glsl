// Ends a fragment shader's main(), once it has set `layer`, `view`, `normal` (in view space) and
// `element_id` (item, element). Not a function: Metal finds built-in variables only in main().

#pragma output VEC4 out_color if BLENDED
#pragma output VEC4 out_position if GUIDES
#pragma output VEC4 out_normal if GUIDES
#pragma uniform INT channel if MAX_PASS
#pragma writes_depth if MAX_PASS
#include "scene/raster/max_blend_scale.glsl"

#if MAX_PASS
    if (gl_FragCoord.z > fetch_depth_limit(ivec2(gl_FragCoord.xy))) {
        discard;
    }
    gl_FragDepth = min(layer[channel] * DEPTH_PER_UNIT, 1.0);
#elif GUIDES
    out_position = vec4(view_vector_to_world(view) + get_eye_position(), float(element_id.x + 1));
    out_normal = vec4(view_vector_to_world(normal), encode_index(element_id.y));
#elif BLENDED
    out_color = layer;
#endif
