"""The routines in NumPy."""
