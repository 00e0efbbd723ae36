// The per-pixel state of blend_tiles.glsl, and the images that it is loaded from and stored to.
// `layer_texel` is the pixel's coordinate in the per-segment images.

#include "scene/primitives/record.glsl"
#include "scene/lib/depth_test.glsl"
#pragma image RGBA32F READ_WRITE layers
#pragma image RGBA32F READ_WRITE maxima if MIXED
#pragma image RGBA32F READ_WRITE color_target
#pragma image R32F READ_WRITE segment_depths if WRITES_DEPTH
#pragma image R32F READ_WRITE depths if WRITES_DEPTH

// A pixel is saturated once all that lies behind can change it by at most this fraction, which is
// an eighth of the rounding error of a half float.
#define SATURATION_TOLERANCE (1.0 / 16384.0)

// Any sequence of add, over and max blends maps a colour c to max(`layer` over c, `maximum`).
struct PixelState {
    vec4 layer;  // with SATURATES, alpha is the transmittance
    vec3 maximum;
    float written_depth;
    float test_depth;  // tested but never written
    float max_hidden_radiance;  // of anything behind `layer`
    float front_level;  // the front segment's brightest channel, divided by its transmittance
};

bool is_in_window(ivec2 pixel)
{
    return all(lessThan(pixel, ivec2(camera.image.window_size)));
}

// `radiance_bound` is that of the batch's elements.
PixelState init_pixel_state(ivec2 pixel, float radiance_bound)
{
    ivec2 clamped = min(pixel, ivec2(camera.image.window_size) - 1);
    PixelState state;
    state.layer = vec4(0.0, 0.0, 0.0, float(SATURATES));
    state.maximum = vec3(0.0);
    state.test_depth = fetch_depth_limit(pixel);
    state.written_depth = 1.0;
    state.max_hidden_radiance = state.front_level = 0.0;
#if WRITES_DEPTH
    state.written_depth = imageLoad(depths, clamped).x;
#endif
#if SATURATES
    float radiance = max(radiance_bound, max_component(imageLoad(color_target, clamped).rgb));
    state.max_hidden_radiance = is_in_window(pixel) ? radiance : 0.0;
#endif
    return state;
}

bool is_pixel_saturated(PixelState state)
{
    float level = max(state.front_level, max_component(state.layer.rgb));
    return state.layer.a * state.max_hidden_radiance <= SATURATION_TOLERANCE * level;
}

// Blends `layer` behind the pixel's layer with SATURATES, and otherwise in front of it.
void composite_layer(inout PixelState state, vec4 layer, vec3 maximum)
{
#if SATURATES
    state.layer += vec4(layer.rgb, -layer.a) * state.layer.a;
#else
    state.layer = blend_layers(state.layer, layer);
    state.maximum = max(blend_layers(vec4(state.maximum, 0.0), layer).rgb, maximum);
#endif
}

void blend_fragment(bool drawn, Fragment shaded, float blend_code, inout PixelState state)
{
    bool writes = MIXED != 0 ? blend_code == CODE_WRITING_DEPTH : WRITES_DEPTH != 0;
    bool is_max = MIXED != 0 && blend_code == CODE_MAX;
    float test_depth = MIXED != 0 && blend_code != CODE_ADDITIVE
                       ? state.written_depth + DEPTH_BIAS : state.test_depth;
    test_depth = writes ? state.written_depth : test_depth;
    if (drawn && (DEPTH_TEST + WRITES_DEPTH == 0 || shaded.depth <= test_depth)) {
        composite_layer(state, is_max ? vec4(0.0) : shaded.layer,
                        is_max ? shaded.layer.rgb : vec3(0.0));
        state.written_depth = writes ? shaded.depth : state.written_depth;
    }
}

#if WRITES_DEPTH
void apply_segment_depth(ivec2 layer_texel, inout PixelState state)
{
    state.written_depth = min(state.written_depth, imageLoad(segment_depths, layer_texel).x);
}
#endif

void apply_front_layer(ivec2 layer_texel, inout PixelState state)
{
    vec4 front = imageLoad(layers, layer_texel);
    state.front_level = max_component(front.rgb) / max(front.a, 1e-20);
}

void blend_segment_layer(ivec2 layer_texel, inout PixelState state)
{
    vec4 layer = imageLoad(layers, layer_texel);
#if SATURATES
    state.layer = vec4(state.layer.rgb + state.layer.a * layer.rgb, state.layer.a * layer.a);
#elif MIXED
    composite_layer(state, layer, imageLoad(maxima, layer_texel).rgb);
#else
    composite_layer(state, layer, vec3(0.0));
#endif
#if WRITES_DEPTH
    apply_segment_depth(layer_texel, state);
#endif
}

void store_segment_layer(ivec2 layer_texel, bool is_front, PixelState state)
{
    imageStore(layers, layer_texel, state.layer);
#if MIXED
    imageStore(maxima, layer_texel, vec4(state.maximum, 0.0));
#endif
#if WRITES_DEPTH
    // Later segments read the back segments' depths during the COLOR phase.
    if (PHASE == PHASE_DEPTH || is_front) {
        imageStore(segment_depths, layer_texel, vec4(state.written_depth));
    }
#endif
}

void store_pixel(ivec2 pixel, PixelState state)
{
    if (is_in_window(pixel)) {
        vec4 layer = vec4(state.layer.rgb, SATURATES != 0 ? 1.0 - state.layer.a : state.layer.a);
        vec4 color = blend_layers(imageLoad(color_target, pixel), layer);
        imageStore(color_target, pixel, MIXED != 0
                   ? vec4(max(color.rgb, state.maximum), color.a) : color);
#if WRITES_DEPTH
        imageStore(depths, pixel, vec4(state.written_depth));
#endif
    }
}
