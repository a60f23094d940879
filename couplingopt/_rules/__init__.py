"""What is computed: each rule's definition, convexity and cvxpy form."""

from .._base.messages import listing
from .alpha import NAMED_ALPHAS, AlphaDivergence, Divergence
from .base import Rule
from .convex import ConvexRule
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


def resolve_rule(rule: RuleLike) -> Rule:
    """Return the definition of a rule that needs no labels; see ``state_rule``."""
    if isinstance(rule, Rule):
        return rule
    if isinstance(rule, AlphaDivergence):
        return Divergence(rule)
    if isinstance(rule, str) and rule in RULES:
        return RULES[rule]
    raise ValueError(
        f"Unknown rule {rule!r}. Use one of {listing(RULES, len(RULES))}, "
        "AlphaDivergence(alpha) or ConvexRule(function)."
    )
