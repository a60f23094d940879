"""The convex α-divergence problems, stated for cvxpy.

Each is linear in its parameters, so that it compiles once, and keeps its constant,
so that the objective's value is the loss.
"""

import numpy as np

from .._base.arrays import Floats, Mask
from .._codes.structure import Structure
from .base import CvxpyForm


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
    mass = np.ones(2 * n_rows) if full else cp.hstack([q[:n_rows] + q[n_rows:]] * 2)
    if t == 0:
        curved, straight = -cp.log(q) if full else cp.rel_entr(mass, q), mass
    elif s == 0:
        curved, straight = -cp.entr(q) if full else cp.rel_entr(q, mass), q
    elif full:
        curved, straight = -cp.power(q, t, approx=False), mass
    else:
        mean = cp.Variable(2 * n_rows, name="geometric_mean")
        constraints.append(cp.PowCone3D(q, mass, mean, t))
        curved, straight = -mean, mass
    on_curved = cp.Parameter(2 * n_rows, nonneg=True)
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
        on_curved.value, on_straight.value = ((w * f).ravel() for f in factors)

    return CvxpyForm(cp.Minimize(loss), constraints, p, assign)
