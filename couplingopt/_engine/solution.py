"""What every solver returns, and what every adjoint does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from .._base.arrays import Floats, Mask, Selection
from .._base.status import Status

# NumPy is slow to compare with an enum.
_OPTIMAL, _MAX_ITER = np.int8(Status.OPTIMAL), np.int8(Status.MAX_ITER)


def status_of(converged: Mask) -> NDArray[np.int8]:
    """Return a solver's statuses. The plan turns an unproven OPTIMAL into LOCAL."""
    return np.where(converged, _OPTIMAL, _MAX_ITER)


@dataclass
class Solution:
    """The answer for some samples, which lie along the first axis of every array.

    A plan reports only a proven ``gap``, and otherwise NaN. A solver puts the KKT
    residual there if the problem is not convex.
    """

    probability: Floats
    loss: Floats
    gap: Floats
    n_iter: NDArray[np.int32]
    status: NDArray[np.int8]
    history: Floats | None = None  # (n, iterations, 2): the loss and the gap
    # From a solver that works in logs: log p up to a constant, which never underflows.
    log_shares: Floats | None = None

    @classmethod
    def unsolved(
        cls, n_samples: int, n_labels: int, *, history: bool = False, logs: bool = False
    ) -> Self:
        """Return the solution of samples that nothing determines, to be filled in."""
        return cls(
            np.full((n_samples, n_labels), np.nan),
            np.full(n_samples, np.nan),
            np.full(n_samples, np.nan),
            np.zeros(n_samples, dtype=np.int32),
            np.full(n_samples, Status.UNIDENTIFIED, dtype=np.int8),
            np.full((n_samples, 1, 2), np.nan) if history else None,
            np.full((n_samples, n_labels), np.nan) if logs else None,
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put together the solutions of consecutive batches, which have no history."""
        names = [name for name, array in vars(parts[0]).items() if array is not None]
        return cls(**{n: np.concatenate([vars(p)[n] for p in parts]) for n in names})

    @property
    def converged(self) -> Mask:
        """Whether each sample was solved to its tolerance."""
        return self.status < _MAX_ITER

    @property
    def log_probability(self) -> Floats:
        """Log p, which keeps the labels' order where p underflows, if it can."""
        with np.errstate(divide="ignore"):
            if self.log_shares is None:
                return np.log(self.probability)
            return log_softmax(self.log_shares, axis=1)

    def take(self, rows: Selection) -> Self:
        """Select samples."""
        held = {name: array for name, array in vars(self).items() if array is not None}
        return type(self)(**{name: array[rows] for name, array in held.items()})

    def put(self, rows: Selection, part: Self) -> None:
        """Replace some samples, in the arrays that this solution holds.

        The history grows to fit, so with one, threads must take turns.
        """
        self.probability[rows], self.status[rows] = part.probability, part.status
        self.loss[rows], self.gap[rows] = part.loss, part.gap
        self.n_iter[rows] = part.n_iter
        if self.log_shares is not None:
            shares = part.log_shares
            self.log_shares[rows] = part.log_probability if shares is None else shares
        if self.history is not None and part.history is not None:
            length = max(self.history.shape[1], part.history.shape[1])
            self.history = _padded(self.history, length)
            self.history[rows] = _padded(part.history, length)


def _padded(history: Floats, length: int) -> Floats:
    if missing := length - history.shape[1]:
        return np.pad(history, ((0, 0), (0, missing), (0, 0)), constant_values=np.nan)
    return history


class Adjoint(NamedTuple):
    """A gradient in the logits (n, M), and the labels (n, K) that are held at zero."""

    gradient: Floats
    at_zero: Mask
