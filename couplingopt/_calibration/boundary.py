"""The one policy for rules that can give a label probability zero.

A zero makes the log loss infinite. A divergence is kept from it by a pseudocount,
which leaves the loss smooth. Any other rule's answer is raised to a floor.
"""

from dataclasses import replace

from .._codes.code import Code
from .._engine.rules import RuleLike
from .._engine.rules.alpha import NAMED_ALPHAS, AlphaDivergence
from .._engine.rules.prior import counts_by_label

PSEUDOCOUNT = 1e-2
# Below this, a coupled probability is the solver's rounding.
ROUNDING_FLOOR = 1e-15

_ALPHAS = {name: alpha for alpha, name in NAMED_ALPHAS.items()}
_ALWAYS_POSITIVE = (*_ALPHAS, "markov", "pkpd", "log_odds", "normalize")


def with_pseudocount(rule: RuleLike, code: Code) -> RuleLike:
    """Return the rule, with a pseudocount if it is a divergence that needs one."""
    if _is_simple(code):
        return rule
    if isinstance(rule, str) and rule in _ALPHAS:
        return AlphaDivergence(_ALPHAS[rule], PSEUDOCOUNT)
    if isinstance(rule, AlphaDivergence):
        given = counts_by_label(rule.pseudocount, code.labels).any()
        return rule if given else replace(rule, pseudocount=PSEUDOCOUNT)
    return rule


def probability_floor(rule: RuleLike, code: Code, n_rows: int) -> float:
    """Return the least that a coupled probability is taken to be.

    ``rule`` has been through :func:`with_pseudocount`.
    """
    if isinstance(rule, AlphaDivergence):
        counts = counts_by_label(rule.pseudocount, code.labels)
        inside = _is_simple(code) or bool(counts.all())
    else:
        inside = rule in _ALWAYS_POSITIVE or (rule == "quadratic" and code.is_pairwise)
    return ROUNDING_FLOOR if inside else sample_floor(code, n_rows)


def sample_floor(code: Code, n_rows: int) -> float:
    """Return a label's share of the chance of an error that ``n_rows`` did not show."""
    return 1 / (code.n_labels * (n_rows + 2))


def _is_simple(code: Code) -> bool:
    """Tell whether a divergence's optimum is about as far from 0 as the predictions."""
    return code.is_pairwise or code.is_one_vs_rest
