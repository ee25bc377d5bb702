"""From a benchmark's files to the keys of a first task. Only `init` relies on this, and no result does."""
