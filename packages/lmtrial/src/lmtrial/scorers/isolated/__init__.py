"""Scoring code that is not ours, run in a child process."""
