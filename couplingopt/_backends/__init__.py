"""The arithmetic under the fast solvers, in NumPy and in numba."""
