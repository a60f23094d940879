"""The losses that the general solver on the simplex knows, in either back end."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._codes.structure import Structure
from .._rules.alpha import Divergence
from .._rules.quadratic import Quadratic

# FULL is a divergence on a full code; the last two are those on a code with zeros.
QUADRATIC, FULL, MASS_WEIGHTED, RATIO = range(4)

# A multiplier of p ≥ 0 past this share of the weights is no rounding error.
BINDING = 1e-9


class SimplexLoss(NamedTuple):
    """A form, s = (1 − α)/2, μ, and whether p ≥ 0 can bind at the optimum."""

    form: int
    s: float
    pseudocount: float
    bounded: bool


Describe = Callable[[Any, Structure], SimplexLoss]


def divergence_loss(rule: Divergence, structure: Structure) -> SimplexLoss:
    """Describe an α-divergence."""
    with_zeros = MASS_WEIGHTED if rule.mass_weighted else RATIO
    form = FULL if structure.is_full else with_zeros
    return SimplexLoss(form, rule.s, rule.pseudocount, not rule.pseudocount)


def quadratic_loss(rule: Quadratic, structure: Structure) -> SimplexLoss:
    """Describe the quadratic rule, whose p is positive by itself on pairs."""
    return SimplexLoss(QUADRATIC, 0.0, 0.0, not structure.is_pairwise)
