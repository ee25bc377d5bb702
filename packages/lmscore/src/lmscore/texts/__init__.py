"""Scores that are built on an engine's likelihoods: of whole documents, and of a model's first choices."""
