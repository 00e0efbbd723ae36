"""Statistics, labels and colours computed from slices on the CPU."""
