"""The convex α-divergence problems, stated for cvxpy.

Each is linear in its parameters, so that it compiles once, and keeps its constant,
so that the objective's value is the loss.
"""

import numpy as np

from ..._base.arrays import Floats, Mask
from ..._codes.structure import Structure
from ..rule import CvxpyForm


def bradley_terry_form(structure: Structure, has_prior: Mask) -> CvxpyForm:
    """State KL on pairs, in log p."""
    import cvxpy as cp

    n_rows = structure.n_classifiers
    theta = cp.Variable(structure.n_labels, name="log_strength")
    games, wins = cp.Parameter(n_rows, nonneg=True), cp.Parameter(n_rows)
    constant, prior = cp.Parameter(), cp.Parameter(structure.n_labels, nonneg=True)
    difference = (structure.sides[:n_rows] - structure.sides[n_rows:]) @ theta
    loss = games @ cp.logistic(difference) - wins @ difference + constant
    if has_prior.any():
        loss += cp.sum(prior) * cp.log_sum_exp(theta) - prior @ theta

    def assign(r: Floats, w: Floats, counts: Floats) -> None:
        prior.value = counts
        games.value, wins.value = w, w * r[0]
        constant.value = np.sum(w * r * np.log(r))

    return CvxpyForm(cp.Minimize(loss), [cp.sum(theta) == 0], theta, assign)


def simplex_form(structure: Structure, s: float, has_prior: Mask) -> CvxpyForm:
    """State the mass-weighted problem in p; on a full code every mass is 1."""
    import cvxpy as cp

    t, n_rows, full = 1 - s, structure.n_classifiers, structure.is_full
    p = cp.Variable(structure.n_labels, name="probability", nonneg=True)
    constraints = [cp.sum(p) == 1]
    q = structure.sides @ p
    mass: Floats | cp.Expression
    mass = np.ones(2 * n_rows) if full else cp.hstack([q[:n_rows] + q[n_rows:]] * 2)
    straight = q if s == 0 else mass
    # Constraints can empty a side, whose cone would then have no interior.
    present = np.flatnonzero(np.diff(structure.sides.indptr))
    q, mass = q[present], mass[present]
    if t == 0:
        curved = -cp.log(q) if full else cp.rel_entr(mass, q)
    elif s == 0:
        curved = -cp.entr(q) if full else cp.rel_entr(q, mass)
    elif full:
        curved = -cp.power(q, t, approx=False)
    else:
        mean = cp.Variable(len(present), name="geometric_mean")
        constraints.append(cp.PowCone3D(q, mass, mean, t))
        curved = -mean
    on_curved = cp.Parameter(len(present), nonneg=True)
    on_straight = cp.Parameter(2 * n_rows)
    prior = cp.Parameter(structure.n_labels, nonneg=True)
    loss = on_curved @ curved + on_straight @ straight
    if (counted := np.flatnonzero(has_prior)).size:
        loss -= prior[counted] @ cp.log(p[counted])

    def assign(r: Floats, w: Floats, counts: Floats) -> None:
        prior.value = counts
        if t == 0:
            factors = r, r * np.log(r)
        elif s == 0:
            factors = np.ones_like(r), -np.log(r)
        else:
            factors = r**s / (s * t), r / (s * t)
        on_curved.value = (w * factors[0]).ravel()[present]
        on_straight.value = (w * factors[1]).ravel()

    return CvxpyForm(cp.Minimize(loss), constraints, p, assign)
