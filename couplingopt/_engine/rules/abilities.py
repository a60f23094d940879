"""What a rule can declare about itself on a code, and so what a solver can ask for."""

from enum import Enum

from ..._base.messages import option


class Ability(Enum):
    """A property of a rule on one code. Its text completes "the solver needs ..."."""

    CLOSED_FORM = "a closed form"
    LOSS = "a loss to minimise"
    CONVEX_FORM = "a convex problem"
    PROJECTIONS = (
        "an α-divergence on a code without zeros, with no pseudocount at {alpha}"
    )
    LIKELIHOOD = "the likelihood of {kl}, not weighted by mass"

    def __str__(self) -> str:
        return self.value.format(alpha=option("alpha", 1), kl=option("rule", "kl"))
