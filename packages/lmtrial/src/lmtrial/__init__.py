"""Your own models, benchmarks and claims: from a raw file to a verdict that a reviewer checks with one command."""
