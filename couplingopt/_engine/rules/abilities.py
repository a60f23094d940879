"""What a rule can declare about itself on a code, and so what a solver can ask for."""

from enum import Enum


class Ability(Enum):
    """A property of a rule on one code. The value completes "the solver needs ..."."""

    CLOSED_FORM = "a closed form"
    LOSS = "a loss to minimise"
    CONVEX_FORM = "a convex problem"
    PROJECTIONS = (
        "an α-divergence on a code without zeros, with no pseudocount at alpha=1"
    )
    LIKELIHOOD = "the likelihood of rule='kl', not weighted by mass"
