"""Our engine: probes, permutations and their statistics. It sees items, never files."""
