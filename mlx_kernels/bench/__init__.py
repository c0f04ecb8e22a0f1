"""Benchmarks against stock MLX, other libraries and the memory floor."""
