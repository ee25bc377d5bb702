"""From a benchmark's pinned data to sealed items."""
