"""What the default solver runs: one method for a loss and a code, on two back ends."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np

from ..._base.arrays import Floats, Mask, frozen
from ..._base.runner import interruptibly
from ..._jit.backend import run_on
from ..batch import Batch
from ..solver import Adjoint, Settings, Solution, status_of
from .constants import REPORT_SIZE

_MOST_ENTRIES = 2**20  # in one array of a NumPy solve, which holds some twenty
# With fewer labels than this, a kernel takes too little time to need interrupting.
_SLOW_LABELS = 40


class NewtonMethod(ABC):
    """Newton's method, or a direct solve, for one loss on one code; and its adjoint.

    The ``_numba`` twins import their kernels themselves, so that nothing is loaded or
    compiled until that back end is chosen. The ``_numpy`` ones let overflow and NaN
    pass, as the kernels do: a sample's status tells of them.
    """

    task: str  # its line in the table of costs
    forms_hessian: ClassVar[bool] = True

    @np.errstate(all="ignore")
    def solve(self, batch: Batch, settings: Settings) -> Solution:
        """Solve a batch on the active back end."""
        if passed := self.too_hard_to_solve(batch):
            # The problem is convex, so neither method needs a start.
            (hard, careful), batch = passed, batch.starting_at(None)
            if hard.all():
                return careful.solve(batch, settings)
            solution = self.solve(batch.take(~hard), settings)
            solution = solution.take(np.cumsum(~hard) - 1)
            solution.put(hard, careful.solve(batch.take(hard), settings))
            return solution
        is_large = self.forms_hessian and len(batch) > _slice_size(batch)
        in_numpy = self._solve_in_slices if is_large else self.solve_numpy
        return run_on(
            numpy=partial(in_numpy, batch, settings),
            numba=partial(self.solve_numba, batch, settings),
        )

    @np.errstate(all="ignore")
    def adjoint(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        """Carry a gradient in log p back to the logits, at the optimum p."""
        passed = self.too_hard_to_differentiate(batch)
        if passed and passed[0].all():
            return passed[1].adjoint(batch, p, cotangent)
        whole = run_on(
            numpy=partial(self.adjoint_numpy, batch, p, cotangent),
            numba=partial(self.adjoint_numba, batch, p, cotangent),
        )
        if passed:
            hard, careful = passed
            own = careful.adjoint(batch.take(hard), p[hard], cotangent[hard])
            whole.gradient[hard], whole.at_zero[hard] = own
        return whole

    def too_hard_to_solve(self, batch: Batch) -> "tuple[Mask, NewtonMethod] | None":
        """Return the samples that need a more careful method, if any, and that one."""
        return None

    def too_hard_to_differentiate(
        self, batch: Batch
    ) -> "tuple[Mask, NewtonMethod] | None":
        """Do the same for the adjoint."""
        return self.too_hard_to_solve(batch)

    def direct_probability(self, batch: Batch) -> Floats | None:
        """Return NumPy's p alone for unweighted samples, if the solve cannot fail."""
        return None

    @abstractmethod
    def solve_numpy(self, batch: Batch, settings: Settings) -> Solution:
        """Solve every sample, from the batch's start if it has one."""

    @abstractmethod
    def solve_numba(self, batch: Batch, settings: Settings) -> Solution:
        """Do the same by a kernel."""

    @abstractmethod
    def adjoint_numpy(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        """Differentiate every sample."""

    def adjoint_numba(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        """Do the same by a kernel, where there is one."""
        return self.adjoint_numpy(batch, p, cotangent)

    def _solve_in_slices(self, batch: Batch, settings: Settings) -> Solution:
        """Bound the memory of NumPy, which holds every start's Hessian at once."""
        size = _slice_size(batch)
        parts = (batch.take(slice(i, i + size)) for i in range(0, len(batch), size))
        return Solution.join([self.solve_numpy(part, settings) for part in parts])


def _slice_size(batch: Batch) -> int:
    entries = batch.structure.n_labels**2 + batch.structure.n_classifiers
    return max(_MOST_ENTRIES // entries, 1)


def kernel_inputs(batch: Batch) -> tuple[Floats, bool, Floats, bool]:
    """Return the first argument of every kernel."""
    weights = frozen(batch.weights)
    return frozen(batch.values), batch.logits, weights, batch.is_unweighted


def solve_by_kernel(
    kernel: Callable[..., None],
    batch: Batch,
    settings: Settings,
    *problem: object,
    in_logs: bool = False,
    can_stop: bool = False,
) -> Solution:
    """Call a kernel as :mod:`.iteration_numba` describes, with ``problem`` last."""
    shape = len(batch), batch.structure.n_labels
    probability, report = np.empty(shape), np.empty((len(batch), REPORT_SIZE))
    log_shares = np.empty(shape) if in_logs else None

    def run(stop: Mask) -> None:
        until = settings.tol, settings.max_iter, stop
        kernel(kernel_inputs(batch), until, (probability, log_shares, report), *problem)

    if can_stop and batch.structure.n_labels >= _SLOW_LABELS:
        interruptibly(run)
    else:
        run(np.zeros(1, dtype=bool))
    loss, gap, n_iter, converged = report.T.copy()
    figures = loss, gap, n_iter.astype(np.int32), status_of(converged > 0)
    return Solution(probability, *figures, log_shares=log_shares)
