"""Intervals, the rule that decides a claim, and its power: pure functions on arrays."""
