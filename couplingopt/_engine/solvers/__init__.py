"""How a rule is solved: arrays in, arrays out."""

from .driver import numpy_seconds, solve_arrays
from .outcome import Solution

__all__ = ["Solution", "numpy_seconds", "solve_arrays"]
