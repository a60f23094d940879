"""One sample's problem, handed over to cvxpy."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .candidates import Instance

if TYPE_CHECKING:
    import cvxpy

# The exponential of this is exactly 0 in floating point.
_LOG_OF_ZERO = -800.0


def cvxpy_problem(instance: Instance) -> cvxpy.Problem:
    """State the only sample's problem, in a variable that has every label."""
    import cvxpy as cp

    (part,) = instance.parts()
    size, kept = instance.code.n_labels, part.possible()[0]
    dropped = np.setdiff1d(np.arange(size), kept)
    if part.samples is None:
        # The whole problem says which variable to use, and refuses a formula.
        whole = instance.rule.cvxpy_problem(instance.samples.batch(0, 1)).var_dict
        in_logs = "log_strength" in whole
        lone = cp.Variable(1, name="log_strength" if in_logs else "probability")
        problem = cp.Problem(cp.Minimize(0), [lone == (0 if in_logs else 1)])
    else:
        problem = part.rule.cvxpy_problem(part.samples.batch(0, 1))
    if not len(dropped):
        return problem
    in_logs = "log_strength" in problem.var_dict
    own = problem.var_dict["log_strength" if in_logs else "probability"]
    full = cp.Variable(size, name=own.name(), nonneg=not in_logs)
    substitute = {id(own): full[kept]}
    return cp.Problem(
        problem.objective.tree_copy(substitute),
        [constraint.tree_copy(substitute) for constraint in problem.constraints]
        + [full[dropped] == (_LOG_OF_ZERO if in_logs else 0)],
    )
