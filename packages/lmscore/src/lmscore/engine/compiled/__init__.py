"""Kernels for the CPU, which numba compiles at first use. Each has a twin in torch, which other devices run."""
