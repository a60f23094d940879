"""The rules that have a name."""

from .divergence.rule import NAMED_ALPHAS, AlphaDivergence, Divergence
from .rule import Rule
from .rules.log_odds import LogOdds
from .rules.markov import Markov
from .rules.normalize import Normalize
from .rules.pkpd import Pkpd
from .rules.quadratic import Quadratic
from .rules.vote import Vote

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
