"""Prefix sums and a stable radix sort on the GPU.

Each has two variants. In the cooperative one, which suits GPUs, workgroups use shared memory. In
the serial one, which runs on any device, invocations are independent.
"""

from typing import NamedTuple

from .arrays import dispatch_1d, get_scratch_array
from .device_profile import SortConfig
from .programs import get_program
from .textures import Texture

_PHASE_COUNT, _PHASE_SCAN, _PHASE_SCATTER = range(3)


class PairArray(NamedTuple):
    """An array of (key, value) pairs whose length only the GPU knows."""

    pairs: Texture
    length: Texture
    """One texel."""


class _ScanInput(NamedTuple):
    array: Texture
    length: int
    first: int = 0
    order: PairArray | None = None


def compute_prefix_sum(
    values: Texture,
    count: int,
    name: str,
    config: SortConfig,
    first: int = 0,
    order: PairArray | None = None,
    total: tuple[Texture, int] | None = None,
) -> Texture:
    """Return the scratch array `name` with the exclusive prefix sum: `count` + 1 offsets.

    The values start at index `first`, and are read through the sorted pairs in `order`, if given;
    they end where `order` does. `total` is an array and an index in it that also receives the last
    offset.
    """
    block_size = config.scan_lanes * config.values_per_lane
    counts = [count]  # full blocks in the level below; no offset depends on a last, partial one
    while counts[-1] >= block_size:
        counts.append(counts[-1] // block_size)
    pyramid = get_scratch_array("pyramid", sum(counts[1:]) + len(counts), "R32UI")
    source = level = _ScanInput(values, count, first, order)
    start = 0
    for depth, block_count in enumerate(counts[1:]):
        sums = get_scratch_array(f"level {depth}", block_count + 1, "R32UI")
        _run_scan_pass(level, config, sums, (pyramid, start))
        level, start = _ScanInput(sums, block_count), start + block_count + 1
    offsets = get_scratch_array(name, count + 1, "R32UI")
    _run_scan_pass(
        source,
        config,
        offsets,
        total or (get_scratch_array("unused total", 1, "R32UI"), 0),
        pyramid,
    )
    return offsets


def _run_scan_pass(
    values: _ScanInput,
    config: SortConfig,
    target: Texture,
    copies: tuple[Texture, int],
    pyramid: Texture | None = None,
) -> None:
    """Write the block sums or, given their `pyramid`, the offsets."""
    lane_count, values_per_lane = config.scan_lanes, config.values_per_lane
    flags = {"DOWNSWEEP": pyramid is not None, "INDIRECT": values.order is not None}
    defines = config.get_flag_defines(**flags)
    dispatch_1d(
        get_program(
            "sort/scan.glsl",
            GROUP_SIZE=max(lane_count, 64),
            SCAN_LANES=lane_count,
            VALUES_PER_LANE=values_per_lane,
            **defines,
        ),
        (values.length // (lane_count * values_per_lane) + 1) * lane_count,
        **flags,
        max_count=values.length,
        first_value=values.first,
        first_copy=copies[1],
        values=values.array,
        # Samplers that a pass does not read must still be bound.
        order=values.order.pairs if values.order else values.array,
        order_length=values.order.length if values.order else values.array,
        pyramid=pyramid or values.array,
        target=target,
        sum_copies=copies[0],
    )


def get_pair_array(name: str, capacity: int) -> PairArray:
    """Return the array that `sort_pairs` sorts under this name."""
    return PairArray(
        get_scratch_array(name, capacity, "RG32UI"), get_scratch_array(f"{name} length", 1, "R32UI")
    )


def sort_pairs(
    name: str, capacity: int, key_bits: int, config: SortConfig, has_length: bool = False
) -> PairArray:
    """Sort the pair array `name` by the low `key_bits` of its keys, and drop `CULLED` values.

    The array is full, unless `has_length` states that a shader has written its length.
    """
    pairs, length = get_pair_array(name, capacity)
    back_buffer = get_scratch_array(f"{name} back buffer", capacity, "RG32UI")
    source = "radix_cooperative" if config.is_cooperative else "radix_serial"
    defines = {
        "GROUP_SIZE": config.workgroup_size,
        "BLOCK": config.block_size,
        "DIGITS": 1 << config.digit_bits,
    }
    histogram, scatter = (
        get_program(f"sort/{source}.glsl", **defines, **config.get_flag_defines(PHASE=phase))
        for phase in (_PHASE_COUNT, _PHASE_SCATTER)
    )
    block_count = -(-capacity // config.block_size)
    invocation_count = block_count * (config.workgroup_size if config.is_cooperative else 1)
    bits = -(-key_bits // -(-key_bits // config.digit_bits))  # fewest passes, equal digit widths
    counts = get_scratch_array("digit counts", (block_count + 1) << bits, "R32UI")
    for shift in range(0, key_bits, bits):
        values = {
            "capacity": capacity,
            "has_length": has_length or shift > 0,
            "block_count": block_count,
            "digit_shift": shift,
            "digit_count": 1 << bits,
            "pairs": pairs,
            "sorted_pairs": back_buffer,
            "counts": counts,
            "array_length": length,
        }
        if config.is_cooperative:
            dispatch_1d(histogram, invocation_count, **values, PHASE=_PHASE_COUNT)
            dispatch_1d(histogram, config.workgroup_size << bits, **values, PHASE=_PHASE_SCAN)
            dispatch_1d(scatter, invocation_count, **values, PHASE=_PHASE_SCATTER)
        else:
            dispatch_1d(histogram, invocation_count, **values, offsets=pairs)
            offsets = compute_prefix_sum(
                counts, block_count << bits, "digit offsets", config, total=(length, 0)
            )
            dispatch_1d(scatter, invocation_count, **values, offsets=offsets)
        pairs, back_buffer = back_buffer, pairs
    return PairArray(pairs, length)
