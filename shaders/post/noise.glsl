// Detector noise: a function of the pixel and the seed alone, so that frames are repeatable.

// Wellons's "lowbias32" integer hash, three at a time.
uvec3 hash_bits(uvec3 bits)
{
    bits = (bits ^ (bits >> 16u)) * 0x7feb352du;
    bits = (bits ^ (bits >> 15u)) * 0x846ca68bu;
    return bits ^ (bits >> 16u);
}

// A logistic variate of about unit variance, which approximates a normal one.
vec3 sample_logistic(uvec3 bits)
{
    vec3 probability = (vec3(bits >> 9u) + 0.5) / 8388608.0;
    return 0.5513 * clamp(log(probability / (1.0 - probability)), -4.0, 4.0);
}

vec3 add_detector_noise(vec3 color, ivec2 pixel, int frame_seed, float photon_gain,
                        float readout_sigma, float pattern_sigma)
{
    uvec3 pattern = hash_bits(hash_bits(uvec3(1u, 2u, 3u) + uint(pixel.x) * 3u) + uint(pixel.y));
    uvec3 photons = hash_bits(pattern ^ hash_bits(uvec3(uint(frame_seed) + 0x9e3779b9u)));
    uvec3 readout = hash_bits(photons + 1u);

    // Anscombe's transform makes Poisson noise additive.
    vec3 root = sqrt(color / photon_gain + 0.375) + 0.5 * sample_logistic(photons);
    vec3 counted = photon_gain * max(root * root - 0.375, vec3(0.0));
    vec3 shot = mix(color, counted, smoothstep(vec3(0.0), vec3(0.01), color));
    return max(shot + readout_sigma * sample_logistic(readout) +
               pattern_sigma * sample_logistic(pattern), vec3(0.0));
}
