"""`custody verify`: what a path stands for, and the one report on it."""
