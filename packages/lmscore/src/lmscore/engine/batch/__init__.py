"""Decoding in the shared execution: many rows a step, which come and go."""
