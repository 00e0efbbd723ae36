// A prefix sum over the SCAN_LANES invocations of a workgroup. Sums saturate at 2^31 - 1.

uint add_saturated(uint a, uint b)
{
    return min(a + b, 0x7FFFFFFFu);
}

#if SCAN_LANES > 1
// After `scan_workgroup`, the inclusive prefix sums.
GROUP_SHARED uint running_sums[SCAN_LANES];

// Returns the sum of `value` over all earlier lanes.
uint scan_workgroup(uint value, int lane)
{
    barrier();
    running_sums[lane] = value;
    barrier();
    for (int stride = 1; stride < SCAN_LANES; stride *= 2) {
        value = add_saturated(value, lane >= stride ? running_sums[lane - stride] : 0u);
        barrier();
        running_sums[lane] = value;
        barrier();
    }
    return lane > 0 ? running_sums[lane - 1] : 0u;
}

uint get_workgroup_total()
{
    return running_sums[SCAN_LANES - 1];
}
#endif
