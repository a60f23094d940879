"""Coupling an (n, M) array of logits, for classifiers and training loops.

There are no labels or warnings here, and xarray is not loaded. The work runs on the
active back end, which the caller chooses from :func:`coupling_cost`.
"""

import math

import numpy as np

from .._base.arrays import Floats, row_of_ones
from .._codes.code import Code
from .._declared.stated import RuleLike, state_rule
from .._engine.batch import Batch, batch_size
from .._engine.plan import Plan, make_plan
from .._engine.solver import Solution
from .._jit.backend import active_backend
from .problem import Problem
from .sensitivity import adjoint
from .solving import run_plan


def plan_for(code: Code, rule: RuleLike) -> Plan:
    """Return the default plan, or refuse a rule that does not suit the code."""
    return make_plan(state_rule(rule, code), code._structure, code.labels)


def coupling_cost(rule: RuleLike, code: Code, n_samples: int) -> float:
    """Return the cost of solving this many samples, for ``choose_backend``."""
    return Plan(state_rule(rule, code), code._structure).cost(n_samples)


def solve_logits(
    logits: Floats,
    code: Code,
    rule: RuleLike,
    *,
    weights: Floats | None = None,
    solver: str = "auto",
    n_jobs: int | None = None,
    logs: bool = False,
) -> Solution:
    """Couple the logits. With ``logs``, the solution's ``log_shares`` hold log p."""
    if logits.shape[-1] != code.n_classifiers:
        raise ValueError(
            f"There are {logits.shape[-1]} columns, not {code.n_classifiers}."
        )
    problem = Problem(logits, code, state_rule(rule, code), True, weights)
    return run_plan(problem.plan(solver), problem, n_jobs=n_jobs, logs=logs)


def direct_probability(logits: Floats, code: Code, rule: RuleLike) -> Floats | None:
    """Return exactly the p of :func:`solve_logits`, in a third of its time for one row.

    This skips the certificate, so it serves only a direct solve, which cannot stop
    short. Where it does not apply, it returns None.
    """
    structure = code._structure
    if (
        logits.shape[1:] != (structure.n_classifiers,)
        or logits.dtype != np.float64
        or not 0 < len(logits) <= batch_size(structure)
        or active_backend() != "numpy"
        or math.isnan(np.minimum.reduce(logits, axis=None))
    ):
        return None
    batch = Batch(structure, logits, True, row_of_ones(structure.n_classifiers), True)
    return Plan(state_rule(rule, code), structure).direct_probability(batch)


def backpropagate(
    logits: Floats,
    code: Code,
    rule: RuleLike,
    probability: Floats,
    cotangent: Floats,
    *,
    weights: Floats | None = None,
) -> Floats:
    """Turn a gradient in log p, (n, K), into one in the logits, (n, M)."""
    problem = Problem(logits, code, state_rule(rule, code), True, weights)
    return adjoint(problem, probability, cotangent).gradient
