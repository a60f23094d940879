"""Reference answers, from code that the fast solvers do not use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats
from .._base.status import Status
from .._codes.code import Code
from .._rules.base import Formula, Rule
from .._solvers.chunks import Samples, identified
from .._solvers.driver import make_plan, run_plan


def reference_answer(
    code: Code, rule: Rule, samples: Samples, claimed: Floats, solver: str
) -> tuple[Floats, NDArray[np.bool_], str]:
    """Return the reference p (n, K), where its solve succeeded, and the solver."""
    if solver not in ("auto", "cvxpy", "scipy"):
        raise ValueError(
            f"verify needs an independent solver: 'auto', 'cvxpy' or 'scipy', not "
            f"{solver!r}."
        )
    if isinstance(rule, Formula) and solver == "auto":
        reference = _by_definition(rule, samples)
        return reference, np.isfinite(reference).all(axis=1), "definition"
    convex = rule.is_convex(code._structure)
    if solver == "auto":
        solver = "cvxpy" if convex else "scipy"
    # Where there are several minima, descending from the claimed one too keeps SciPy
    # from settling for a worse one. A wrong claim moves, or loses to another start.
    start = None if convex else np.nan_to_num(claimed, nan=0).clip(0, 1)
    solution = run_plan(make_plan(code, rule, solver), samples, start, also_search=True)
    return solution.probability, solution.status < Status.MAX_ITER, solver


def _by_definition(rule: Formula, samples: Samples) -> Any:
    matrix = samples.structure.matrix
    reference = np.full((samples.size, matrix.shape[1]), np.nan)
    for row in range(samples.size):
        batch = samples.batch(row, row + 1)
        if identified(rule, batch) is None:
            shares = rule.reference(matrix, batch.r[0], batch.weights[0])
            reference[row] = shares / shares.sum()
    return reference
