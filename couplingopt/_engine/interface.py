"""What a back end's routines are given, and what they return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Mask, Selection
from .batch import Batch
from .solution import Adjoint


class Settings(NamedTuple):
    """How hard to try, and whether to record every iteration."""

    tol: float
    max_iter: int
    history: bool = False


@dataclass
class Outcome:
    """A solver's answer for a batch. ``gap`` is the KKT residual if not convex."""

    probability: Floats
    loss: Floats
    gap: Floats
    n_iter: NDArray[np.integer]
    converged: Mask
    history: Floats | None = None  # (n, iterations, 2): the loss and the gap
    # From a solver that works in logs: log p up to a constant, which never underflows.
    log_shares: Floats | None = None

    def take(self, rows: Selection) -> "Outcome":
        """Select samples."""
        given = {name: part for name, part in vars(self).items() if part is not None}
        return Outcome(**{name: part[rows] for name, part in given.items()})


def join(parts: list[Outcome]) -> Outcome:
    """Put the outcomes of consecutive batches together."""
    names = [name for name, part in vars(parts[0]).items() if part is not None]
    return Outcome(**{n: np.concatenate([vars(p)[n] for p in parts]) for n in names})


# The first argument is the rule, of the class under which the routine is listed.
# (rule, batch, log p to start from or None, settings)
Solve = Callable[[Any, Batch, Floats | None, Settings], Outcome]
# (rule, batch, the optimum p, a gradient in log p)
Differentiate = Callable[[Any, Batch, Floats, Floats], Adjoint]
