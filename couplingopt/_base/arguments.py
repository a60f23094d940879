"""Checks of the learners' arguments."""

from numbers import Integral, Real
from typing import Any

import numpy as np


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    """Refuse a value that is not one of the choices."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise ValueError(f"{name} must be one of {listed}, not {value!r}.")


def check_non_negative(name: str, value: Any) -> float:
    """Return a finite number that is zero or more, and refuse anything else."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not 0 <= float(value) < np.inf
    ):
        raise ValueError(f"{name} must be a finite number, 0 or more, not {value!r}.")
    return float(value)


def check_count(name: str, value: Any, minimum: int = 1) -> int:
    """Return a whole number that is at least the minimum."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < minimum:
        raise ValueError(
            f"{name} must be an integer, {minimum} or more, not {value!r}."
        )
    return int(value)
