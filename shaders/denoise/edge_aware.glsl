// The joint bilateral filter. The weight of pixel j for pixel i is
//
//   exp(-d²/2σp² - c²/2σc² - a²/2σn² - h²/2σd²)
//
// d: their distance in pixels;  c: their difference in colour;  a: the angle between their normals;
// h: i's normal dotted with the unit vector from i's position to j's.
//
// Without GUIDED, a and h are 0. With ADAPTIVE, σc grows with the noise around i, or if MUTUAL
// around both. Pixels outside the image and those that are not finite have no weight; the latter
// are filled in.
//
// Taps lie `stride` pixels apart, so that a SPARSE pass of 5 x 5 is a step of the à-trous form
// (Dammertz et al. 2010). An invocation writes a column of four pixels, `stride` rows apart,
// that share their taps: 40 fetches of each image instead of 100.

#include "post/bands.glsl"
#include "post/finite.glsl"

#pragma workgroup 16 16
#pragma sampler FLOAT_2D source
#pragma sampler FLOAT_2D positions if GUIDED   // xyz, and an id that is 0 for the background
#pragma sampler FLOAT_2D normals if GUIDED
#pragma sampler FLOAT_2D variances if ADAPTIVE
#pragma image RGBA32F WRITE target
#pragma uniform VEC4 sigmas                    // σp, σc, σn, σd
#pragma uniform FLOAT tolerance if ADAPTIVE    // standard deviations added to σc
#pragma uniform INT stride
#pragma uniform INT radius

struct Tap {
    vec4 color;
    vec3 position;
    vec3 normal;
    float weight;
    float color_variance;  // its σc²
};

Tap fetch_tap(ivec2 requested)
{
    ivec2 pixel = clamp(requested, ivec2(0), textureSize(source, 0) - 1);
    Tap tap;
    tap.color = texelFetch(source, pixel, 0);
    bool usable = is_usable(tap.color) && all(equal(pixel, requested));
    tap.color = usable ? tap.color : vec4(0.0);
    tap.weight = usable ? 1.0 : 0.0;
    tap.color_variance = sigmas.color * sigmas.color;
#if ADAPTIVE
    tap.color_variance += tolerance * tolerance * texelFetch(variances, pixel, 0).r;
#endif
#if GUIDED
    vec4 position_id = texelFetch(positions, pixel, 0);
    vec3 normal = texelFetch(normals, pixel, 0).xyz;
    bool has_surface = position_id.w > 0.0 && is_usable(position_id + normal.xyzz);
    tap.position = has_surface ? position_id.xyz : vec3(0.0);
    tap.normal = has_surface ? normal : vec3(0.0);
#endif
    return tap;
}

// d², c², a² and h².
vec4 compute_squared_differences(Tap center, Tap other, vec2 offset)
{
    vec3 color_delta = other.color.rgb - center.color.rgb;
    vec4 squares = vec4(dot(offset, offset), dot(color_delta, color_delta), 0.0, 0.0);
#if MUTUAL
    squares.y /= 0.5 * (center.color_variance + other.color_variance);
#endif
#if GUIDED
    // The series for the squared angle in the squared chord is 0.7% short at a right angle.
    vec3 chord = other.normal - center.normal;
    float q = dot(chord, chord);
    squares.z = q * (1.0 + q * (1.0 / 12.0 + q * (1.0 / 90.0 + q * (1.0 / 560.0))));
    vec3 position_delta = other.position - center.position;
    float plane_distance = dot(center.normal, position_delta);
    squares.w = plane_distance * plane_distance / (dot(position_delta, position_delta) + 1e-30);
#endif
    return squares;
}

void main()
{
    ivec2 first = COLUMN_BASE(stride);
    if (BEYOND(first, imageSize(target))) {
        return;
    }
    Tap center[4];
    vec4 falloffs[4];
    vec4 sums[4];
    float weight_sums[4];
    for (int i = 0; i < 4; i++) {
        center[i] = fetch_tap(first + ivec2(0, i * stride));
        vec4 squares = sigmas * sigmas;
        squares.y = MUTUAL == 1 ? 1.0 : center[i].color_variance;
        // For exp2, which saves a multiplication in each weight.
        falloffs[i] = -0.72134752 / squares *
                      vec4(float(stride * stride), center[i].weight, 1.0, 1.0);
        sums[i] = vec4(0.0);
        weight_sums[i] = 0.0;
    }

    int tap_radius = SPARSE == 1 ? 2 : radius;
    for (int x = -tap_radius; x <= tap_radius; x++) {
        for (int y = -tap_radius; y <= tap_radius + 3; y++) {
            Tap other = fetch_tap(first + stride * ivec2(x, y));
            for (int i = 0; i < 4; i++) {
                if (abs(y - i) <= tap_radius) {
                    vec2 offset = vec2(ivec2(x, y - i));
                    vec4 squares = compute_squared_differences(center[i], other, offset);
                    // The bias lets a pixel be filled in even if no neighbour resembles it.
                    float weight = other.weight * (exp2(dot(squares, falloffs[i])) + 1e-30);
                    sums[i] += weight * other.color;
                    weight_sums[i] += weight;
                }
            }
        }
    }

    for (int i = 0; i < 4; i++) {
        ivec2 pixel = first + ivec2(0, i * stride);
        if (!BEYOND(pixel, imageSize(target))) {
            imageStore(target, pixel, sums[i] / max(weight_sums[i], 1e-37));
        }
    }
}
