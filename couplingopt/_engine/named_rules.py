"""The rules that have a name."""

from .divergence.rule import NAMED_ALPHAS, AlphaDivergence, Divergence
from .formulas import LogOdds, Markov, Normalize, Pkpd, Vote
from .quadratic import Quadratic
from .rule import Rule

RULES: dict[str, Rule] = {
    rule.name: rule
    for rule in (
        *(Divergence(AlphaDivergence(alpha)) for alpha in NAMED_ALPHAS),
        Quadratic(),
        Markov(),
        Pkpd(),
        LogOdds(),
        Vote(),
        Normalize(),
    )
}
