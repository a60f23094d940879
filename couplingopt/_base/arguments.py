"""Checks of arguments: choices, numbers, and columns of numbers."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from .arrays import Floats, Mask
from .containers import Data, as_column
from .messages import option

# How far outside [0, 1] single precision can leave a probability.
OVERSHOOT = 1e-6


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    """Refuse a value that is not one of the choices."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise _refusal(name, f"one of {listed}", value)


def check_flag(name: str, value: Any) -> None:
    """Refuse a value that only looks true or false, as the text "no" does."""
    if value not in (True, False):
        raise _refusal(name, "True or False", value)


def check_non_negative(name: str, value: Any) -> float:
    """Return a finite number that is zero or more, and refuse anything else."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not 0 <= float(value) < np.inf
    ):
        raise _refusal(name, "a finite number, 0 or more", value)
    return float(value)


def check_count(name: str, value: Any, minimum: int = 1) -> int:
    """Return a whole number that is at least the minimum."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < minimum:
        raise _refusal(name, f"an integer, {minimum} or more", value)
    return int(value)


def _refusal(name: str, wanted: str, value: object) -> ValueError:
    return ValueError(f"{option(name, bare=True)} must be {wanted}, not {value!r}.")


def outside_unit_interval(values: Floats) -> Mask:
    """Mark the numbers that are too far from [0, 1] to be rounded probabilities."""
    return (values < -OVERSHOOT) | (values > 1 + OVERSHOOT)


def row_error(row: int | np.integer, problem: str) -> ValueError:
    """Return the error for one row."""
    return ValueError(f"In row {row} (counting from 0): {problem}")


def read_numbers(values: Data, argument: str, n_rows: int) -> Floats:
    """Return one float per row, in a new array; a lone number serves every row."""
    values = as_column(values)
    try:
        cells = np.asarray(values)
    except ValueError:  # ragged
        cells = np.fromiter(values, dtype=object)
    if cells.shape not in ((), (n_rows,)):
        raise ValueError(
            f"{argument} must be one number, or one for each of the {n_rows} rows; "
            f"it has shape {cells.shape}."
        )
    numbers = np.empty(n_rows)
    if cells.dtype.kind in "biuf":
        numbers[:] = cells
    else:
        numbers[:] = [_to_float(cell) for cell in cells.flat]
    if np.ma.isMaskedArray(values):
        numbers[np.ma.getmaskarray(values)] = np.nan
    (bad,) = np.nonzero(np.isnan(numbers))
    if len(bad):
        cell = np.broadcast_to(cells, n_rows)[bad[0]]
        raise row_error(
            bad[0],
            f"{argument} is missing or not a number ({cell}). Correct it or drop the "
            "row.",
        )
    return numbers


def _to_float(cell: Any) -> float:
    # A time would silently become a count of nanoseconds.
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return np.nan
    try:
        return np.nan if np.iscomplexobj(cell) else float(cell)
    except (TypeError, ValueError, OverflowError):
        return np.nan
