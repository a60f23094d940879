"""What is computed: each rule's definition, convexity and cvxpy form."""

from ..._declared.convex import ConvexRule
from .alpha import NAMED_ALPHAS, AlphaDivergence, Divergence
from .base import Rule
from .log_odds import LogOdds
from .markov import Markov
from .normalize import Normalize
from .pkpd import Pkpd
from .quadratic import Quadratic
from .vote import Vote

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

RuleLike = str | AlphaDivergence | ConvexRule | Rule
