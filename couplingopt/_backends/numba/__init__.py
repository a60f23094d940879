"""The numba code, and nothing else."""
