"""How a rule is solved: arrays in, arrays out."""

from .driver import solve_arrays
from .outcome import Solution

__all__ = ["Solution", "solve_arrays"]
