"""What a solver is: its limits, its search from several starts, and its answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from .._base.arrays import Floats, Mask, Selection
from .._base.messages import option
from .._base.precision import TOLERANCE_FLOOR
from .._base.status import Status
from .batch import Batch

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


class Settings(NamedTuple):
    """How hard to try, and whether to record every iteration."""

    tol: float
    max_iter: int
    history: bool = False
    search: bool = True  # from several starts, if the problem is not convex


class Solver(NamedTuple):
    """A way to compute a rule, with its default limits."""

    name: str
    solve: Callable[[Any, Batch, Settings], Solution]  # given a rule that it suits
    # For a problem that is not convex: (n, starts, K) values of log p, given each
    # label's pseudocount.
    log_starts: Callable[[Batch, Floats], Floats]
    tol: float = 1e-12
    max_iter: int = 1000
    is_reference: bool = False  # sample by sample: no threads and no history

    def settings(
        self,
        tol: float | None = None,
        max_iter: int | None = None,
        history: bool = False,
    ) -> Settings:
        """Check the limits, and fill in the solver's own where none is given."""
        if tol is not None and not (isinstance(tol, Real) and 0 <= float(tol) < np.inf):
            raise ValueError(
                f"{option('tol', bare=True)} must be a finite number of at least 0, "
                f"not {tol!r}."
            )
        if max_iter is not None and not (
            isinstance(max_iter, Integral) and int(max_iter) >= 0
        ):
            raise ValueError(
                f"{option('max_iter', bare=True)} must be a whole number of at least "
                f"0, not {max_iter!r}."
            )
        if history and self.is_reference:
            raise ValueError(
                f"solver={self.name!r} records no history. Use 'newton', 'em' or 'mm'."
            )
        return Settings(
            self.tol if tol is None else float(tol),
            self.max_iter if max_iter is None else int(max_iter),
            bool(history),
        )

    def search(self, rule: Any, batch: Batch, settings: Settings) -> Solution:
        """Solve from the batch's start and the usual ones; keep each sample's best."""
        starts = self.log_starts(batch, rule.prior(batch.structure.n_labels))
        if batch.log_start is not None:
            starts = np.concatenate([batch.log_start[:, None], starts], axis=1)
        n, n_starts, size = starts.shape
        copies = batch.take(np.repeat(np.arange(n), n_starts))
        every = self.solve(rule, copies.starting_at(starts.reshape(-1, size)), settings)
        loss = np.nan_to_num(every.loss.reshape(n, n_starts), nan=np.inf)
        lowest = loss.min(axis=1, keepdims=True)
        # Among losses that only rounding separates, take the first that converged.
        tied = loss <= lowest + 16 * TOLERANCE_FLOOR * (
            batch.total_weight[:, None] + np.abs(lowest)
        )
        merit = tied * (1 + every.converged.reshape(n, n_starts))
        return every.take(np.arange(n) * n_starts + merit.argmax(axis=1))


class Adjoint(NamedTuple):
    """A gradient in the logits (n, M), and the labels (n, K) that are held at zero."""

    gradient: Floats
    at_zero: Mask
