"""Real servers, real writers and independent readers, for the tests, the demos and the benchmarks."""
