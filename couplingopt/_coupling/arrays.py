"""Coupling plain arrays: the samples are checked, and solved a batch at a time."""

import math
from threading import Lock

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.arrays import Floats, row_of_ones
from .._base.runner import count_threads, for_each_block
from .._codes.code import Code
from .._codes.structure import Structure
from .._declared.stated import RuleLike, state_rule
from .._engine.batch import Batch, batch_size
from .._engine.plan import Plan, make_plan
from .._engine.rule import Rule
from .._engine.solution import Adjoint, Solution
from .._jit.backend import choose_backend, using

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


def plan_for(
    code: Code,
    rule: RuleLike,
    solver: str = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    history: bool = False,
    *,
    must_identify: bool = True,
) -> Plan:
    """Turn the user's arguments into a checked plan."""
    problem = state_rule(rule, code), code._structure, code.labels
    return make_plan(
        *problem, solver, tol, max_iter, history, must_identify=must_identify
    )


def numpy_seconds(rule: RuleLike, code: Code, n_samples: int) -> float:
    """Estimate the NumPy time that the kernels could save, for ``choose_backend``."""
    return Plan(state_rule(rule, code), code._structure).cost(n_samples)


def solve_arrays(
    values: NDArray[np.number],
    code: Code,
    rule: RuleLike,
    *,
    weights: ArrayLike | None = None,
    logits: bool = False,
    solver: str = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    n_jobs: int | None = None,
    logs: bool = False,
) -> Solution:
    """Couple an (n, M) array, without labels or warnings."""
    plan = plan_for(code, rule, solver, tol, max_iter)
    if values.shape[-1] != code.n_classifiers:
        raise ValueError(
            f"There are {values.shape[-1]} columns, not {code.n_classifiers}."
        )
    samples = Samples(code._structure, values, logits, weights)
    return run_plan(plan, samples, n_jobs=n_jobs, logs=logs)


def run_plan(
    plan: Plan,
    samples: Samples,
    start: Floats | None = None,
    also_search: bool = False,
    *,
    n_jobs: int | None = None,
    logs: bool = False,
) -> Solution:
    """Solve every sample.

    With ``also_search``, ``start`` joins the usual starts. With ``logs``, the solution
    keeps its ``log_shares``.
    """
    n, size = samples.size, plan.structure.n_labels
    solution = Solution.unsolved(n, size, history=plan.settings.history, logs=logs)
    starts, lock = None if start is None else Rows(start, samples.shape), Lock()

    def work(first: int, stop: int) -> None:
        own_start = None if starts is None else starts.read(first, stop)
        part = plan.solve(
            samples.batch(first, stop), own_start, also_search=also_search
        )
        with lock:
            solution.put(slice(first, stop), part)

    n_threads = count_threads(n_jobs)
    step = plan.batch_size(search=start is None or also_search)
    with using(choose_backend(plan.cost(n))):
        for_each_block(work, n, step, 1 if plan.solver.is_reference else n_threads)
    return solution


def direct_probability(logits: Floats, code: Code, rule: RuleLike) -> Floats | None:
    """Return exactly the p of ``solve_arrays``, in a third of its time for one row.

    This skips the certificate, so it serves only a direct solve, which cannot stop
    short. Where it does not apply, it returns None.
    """
    structure, n = code._structure, len(logits)
    plan = Plan(state_rule(rule, code), structure)
    if (
        logits.shape[1:] != (structure.n_classifiers,)
        or logits.dtype != np.float64
        or not 0 < n <= batch_size(structure)
        or choose_backend(plan.cost(n)) != "numpy"
        or math.isnan(np.minimum.reduce(logits, axis=None))
    ):
        return None
    ones = row_of_ones(structure.n_classifiers)
    return plan.direct_probability(Batch(structure, logits, True, ones, True))


def backpropagate(
    logits: Floats,
    code: Code,
    rule: RuleLike,
    probability: Floats,
    cotangent: Floats,
    *,
    weights: ArrayLike | None = None,
) -> Floats:
    """Turn a gradient in log p, (n, K), into one in the logits, (n, M)."""
    samples = Samples(code._structure, logits, True, weights)
    rule = state_rule(rule, code)
    return backpropagate_samples(rule, samples, probability, cotangent).gradient


def backpropagate_samples(
    rule: Rule, samples: Samples, probability: Floats, cotangent: Floats
) -> Adjoint:
    """Return that gradient, and which labels (n, K) are held at zero."""
    plan = Plan(rule, samples.structure)
    gradient = np.empty((samples.size, plan.structure.n_classifiers))
    at_zero = np.zeros(probability.shape, dtype=bool)

    def work(start: int, stop: int) -> None:
        block = slice(start, stop)
        gradient[block], at_zero[block] = plan.adjoint(
            samples.batch(start, stop), probability[block], cotangent[block]
        )

    with using(choose_backend(plan.adjoint_cost(samples.size))):
        for_each_block(work, samples.size, plan.batch_size(search=False))
    return Adjoint(gradient, at_zero)
