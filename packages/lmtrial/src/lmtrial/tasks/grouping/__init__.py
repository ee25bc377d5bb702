"""Suites, subsets and replicates in `trial.toml`, and the claims that name them."""
