"""Cutting the samples into checked batches."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.arrays import row_of_ones
from .._codes.structure import Structure
from .batch import Batch
from .rules.base import Rule

# How far outside [0, 1] single precision can leave a probability.
_ROUNDING = 1e-6


class CellError(ValueError):
    """A bad value; callers that know the labels restate where it is."""

    def __init__(self, what: str, fault: str, sample: int, column: int) -> None:
        super().__init__(what, fault, sample, column)
        self.what, self.fault, self.sample, self.column = what, fault, sample, column

    def describe(self, sample: str, classifier: object) -> str:
        """Return the message, with these names for the place."""
        return f"The {self.what} at {sample}, classifier {classifier!r} {self.fault}"

    def __str__(self) -> str:
        return self.describe(f"sample {self.sample}", self.column)


class Rows:
    """An array (..., M) read as rows, a few at a time, and never copied whole."""

    def __init__(self, array: NDArray[np.generic], shape: tuple[int, ...]) -> None:
        width = array.shape[-1]
        self.is_shared = array.size == width and math.prod(shape) != 1
        self._shape = shape
        if self.is_shared or len(shape) == 0:
            self._array = array.reshape(1, width)
        elif array.shape[:-1] == shape and (
            len(shape) == 1 or array.flags.c_contiguous
        ):
            self._array = array.reshape(math.prod(shape), width)
        else:
            self._array = np.broadcast_to(array, (*shape, width))

    def read(self, start: int, stop: int) -> NDArray[np.float64]:
        """Return those rows, or the one row that all samples share."""
        if self.is_shared:
            rows = self._array
        elif self._array.ndim == 2:
            rows = self._array[start:stop]
        else:
            rows = self._array[np.unravel_index(np.arange(start, stop), self._shape)]
        return np.ascontiguousarray(rows, dtype=np.float64)


class Samples:
    """All the samples of a problem, as a source of batches."""

    def __init__(
        self,
        structure: Structure,
        values: NDArray[np.number],
        logits: bool,
        weights: ArrayLike | None,
    ) -> None:
        self.structure, self.logits = structure, bool(logits)
        self.shape = values.shape[:-1]
        self.size = math.prod(self.shape)
        self._values = Rows(values, self.shape)
        self._weights = (
            None if weights is None else Rows(np.asarray(weights), self.shape)
        )
        # Half precision rounds far more coarsely.
        coarse = values.dtype == np.float16
        self._rounding = 2 * float(np.finfo(np.float16).eps) if coarse else _ROUNDING

    def batch(self, start: int, stop: int) -> Batch:
        """Check those samples, and turn each NaN into a weight of zero."""
        values = self._values.read(start, stop)
        weights = self._read_weights(start, stop)
        lowest = values.min(initial=0.0)
        if not self.logits and not (lowest >= 0 and values.max(initial=0.0) <= 1):
            self._check_range(values, start)
        if math.isnan(lowest):
            silent = np.isnan(values)
            values, weights = (
                np.where(silent, 0.5, values),
                np.where(silent, 0, weights),
            )
            return Batch(self.structure, values, self.logits, weights)
        return Batch(
            self.structure, values, self.logits, weights, self._weights is None
        )

    def _check_range(self, values: NDArray[np.float64], start: int) -> None:
        outside = (values < -self._rounding) | (values > 1 + self._rounding)
        if outside.any():
            row, column = np.argwhere(outside)[0].tolist()
            fault = (
                f"is {values[row, column]:.9g}, outside [0, 1]. If the predictions are "
                "log-odds, pass logits=True; if percentages, divide them by 100."
            )
            raise CellError("prediction", fault, start + row, column)

    def _read_weights(self, start: int, stop: int) -> NDArray[np.float64]:
        if self._weights is None:
            return row_of_ones(self.structure.n_classifiers)
        weights = self._weights.read(start, stop)
        bad = ~((weights >= 0) & (weights < np.inf))
        if bad.any():
            row, column = np.argwhere(bad)[0].tolist()
            fault = (
                f"is {weights[row, column]:g}. Weights must be finite and non-negative;"
                " 0 makes a classifier abstain."
            )
            raise CellError("weight", fault, start + row, column)
        return weights


def identified(rule: Rule, batch: Batch) -> NDArray[np.bool_] | None:
    """Tell which samples' answering classifiers determine p; None if all do."""
    if batch.is_unweighted or rule.has_full_prior or batch.weights.all():
        return None
    answered = batch.weights > 0
    packed = np.packbits(answered, axis=1)
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    known = rule.identifies(batch.structure, answered[first])[pattern]
    return None if known.all() else np.broadcast_to(known, len(batch))


def chunk_size(structure: Structure, copies: int = 1) -> int:
    """Return how many samples make a batch that is small, yet worth a call."""
    size, n_rows = structure.n_labels, structure.n_classifiers
    numbers = n_rows + size * size // 2
    if structure.is_one_vs_rest:
        numbers = 16 * size
    elif not structure.is_pairwise:
        numbers += n_rows * size * size // 16
    return max(2**19 // (numbers * copies) // 8 * 8, 8 if copies == 1 else 1)
