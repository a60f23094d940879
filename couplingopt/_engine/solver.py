"""What a solver is: a routine with its limits, and its search from several starts."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import Floats
from .._base.messages import option_name
from .._base.precision import TOLERANCE_FLOOR
from .batch import Batch
from .solution import Solution


class Settings(NamedTuple):
    """How hard to try, and whether to record every iteration."""

    tol: float
    max_iter: int
    history: bool = False


# Takes a rule that it suits, a batch, (n, K) values of log p to start from or None,
# and the settings.
Solve = Callable[[Any, Batch, Floats | None, Settings], Solution]


class Solver(NamedTuple):
    """A way to compute a rule, with its default limits."""

    name: str
    solve: Solve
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
                f"{option_name('tol')} must be a finite number of at least 0, "
                f"not {tol!r}."
            )
        if max_iter is not None and not (
            isinstance(max_iter, Integral) and int(max_iter) >= 0
        ):
            raise ValueError(
                f"{option_name('max_iter')} must be a whole number of at least 0, "
                f"not {max_iter!r}."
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

    def search(
        self, rule: Any, batch: Batch, extra: Floats | None, settings: Settings
    ) -> Solution:
        """Solve from ``extra`` and the usual starts; keep each sample's best."""
        starts = self.log_starts(batch, rule.prior(batch.structure.n_labels))
        if extra is not None:
            starts = np.concatenate([extra[:, None], starts], axis=1)
        n, n_starts, size = starts.shape
        copies = batch.take(np.repeat(np.arange(n), n_starts))
        every = self.solve(rule, copies, starts.reshape(-1, size), settings)
        loss = np.nan_to_num(every.loss.reshape(n, n_starts), nan=np.inf)
        lowest = loss.min(axis=1, keepdims=True)
        # Among losses that only rounding separates, take the first that converged.
        tied = loss <= lowest + 16 * TOLERANCE_FLOOR * (
            batch.total_weight[:, None] + np.abs(lowest)
        )
        merit = tied * (1 + every.converged.reshape(n, n_starts))
        return every.take(np.arange(n) * n_starts + merit.argmax(axis=1))
