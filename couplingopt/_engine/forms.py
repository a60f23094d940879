"""The losses that the general solver on the simplex knows, in either back end."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from .._base.arrays import Floats, frozen
from .._codes.structure import Structure
from .._declared.constrained import Constrained
from .batch import Batch
from .constants import FULL, MASS_WEIGHTED, QUADRATIC, RATIO, START_DEPTH
from .divergence.rule import Divergence
from .rules.quadratic import Quadratic


class SimplexLoss(NamedTuple):
    """A form, s = (1 − α)/2, each label's μ, and whether p ≥ 0 can bind if μ = 0."""

    form: int
    s: float
    prior: Floats
    bounded: bool


Describe = Callable[[Any, Structure], SimplexLoss]


def divergence_loss(rule: Divergence, structure: Structure) -> SimplexLoss:
    """Describe an α-divergence."""
    with_zeros = MASS_WEIGHTED if rule.mass_weighted else RATIO
    form = FULL if structure.is_full else with_zeros
    return SimplexLoss(form, rule.s, frozen(rule.prior(structure.n_labels)), True)


def quadratic_loss(rule: Quadratic, structure: Structure) -> SimplexLoss:
    """Describe the quadratic rule, whose p is positive by itself on pairs."""
    no_prior = frozen(np.zeros(structure.n_labels))
    return SimplexLoss(QUADRATIC, 0.0, no_prior, not structure.is_pairwise)


def feasible_start(rule: Constrained, batch: Batch, log_start: Floats | None) -> Floats:
    """Return (n, K) points strictly inside the constraints, toward the given ones."""
    polytope = rule.constraints.linear
    if log_start is None:
        return np.tile(polytope.interior.centre, (len(batch), 1))
    return polytope.toward(softmax(log_start, axis=1), START_DEPTH)
