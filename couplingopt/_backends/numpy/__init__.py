"""The routines in NumPy: no start-up cost, so they serve small work."""
