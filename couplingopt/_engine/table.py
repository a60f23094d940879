"""The one table from a rule, a kind of code and a back end to a solve and an adjoint.

A rule is looked up by its exact class. A subclass may change the loss, so it inherits
no line, and nothing is ever solved or differentiated as if it were another rule.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from .._base.arrays import Floats
from .._codes.structure import Structure
from .._declared import adjoint as constrained_adjoint
from .._declared import pairs_numpy as constrained_pairs
from .._declared import simplex_numpy as constrained_simplex
from .._jit.backend import run_on
from .._jit.costs import cost
from .batch import Batch
from .divergence.rule import Divergence
from .forms import Describe, divergence_loss, quadratic_loss
from .interface import Differentiate, Outcome, Settings, Solve
from .numba import calls
from .numpy import (
    log_odds,
    one_vs_rest,
    pairwise_divergence,
    pairwise_quadratic,
    simplex,
    weakly_linked,
)
from .rule import Rule
from .rules.log_odds import LogOdds
from .rules.quadratic import Quadratic
from .solution import Adjoint
from .split import (
    in_slices,
    split_adjoint,
    split_solve,
    with_a_free_label,
    with_a_weak_link,
    with_an_untied_label,
)

_Result = TypeVar("_Result")


class Routines(NamedTuple):
    """What one back end offers for a rule on a kind of code."""

    solve: Solve | None = None
    adjoint: Differentiate | None = None


class Method(NamedTuple):
    """A line of the table. Where numba has no routine, NumPy's serves both."""

    numpy: Routines
    numba: Routines = Routines()
    task: str | None = None  # its line in the table of costs
    forms_hessian: bool = True
    # NumPy's p alone for unweighted samples, or None, from a solve that cannot fail.
    direct: Callable[[Batch], Floats | None] | None = None

    def numpy_seconds(self, structure: Structure, n_samples: int) -> float:
        """Estimate the NumPy time that a kernel could save.

        Kernels work on eight samples at once, so they save nothing on the first.
        """
        if self.task is None:
            return 0.0
        shape = structure.n_labels, structure.n_classifiers
        return cost(self.task, max(n_samples - 1, 0), *shape)

    def solve(
        self,
        rule: Rule,
        batch: Batch,
        log_start: Floats | None,
        settings: Settings,
    ) -> Outcome:
        """Solve a batch."""
        routines = self.numpy.solve, self.numba.solve
        return _run(*routines, rule, batch, log_start, settings)

    def adjoint(
        self, rule: Rule, batch: Batch, p: Floats, cotangent: Floats
    ) -> Adjoint:
        """Carry a gradient in log p back to the logits, at the optimum p."""
        routines = self.numpy.adjoint, self.numba.adjoint
        return _run(*routines, rule, batch, p, cotangent)


def _run(
    plain: Callable[..., _Result] | None,
    compiled: Callable[..., _Result] | None,
    *arguments: object,
) -> _Result:
    if plain is None:
        raise NotImplementedError("The table lists no such routine for this rule.")
    if compiled is None:
        return plain(*arguments)
    return run_on(numpy=partial(plain, *arguments), numba=partial(compiled, *arguments))


def _on_simplex(describe: Describe) -> Method:
    return Method(
        Routines(
            in_slices(partial(simplex.solve, describe)),
            partial(simplex.adjoint, describe),
        ),
        Routines(
            partial(calls.solve_simplex, describe),
            partial(calls.simplex_adjoint, describe),
        ),
        "simplex",
    )


def _constrained(describe: Describe, plain: Solve, compiled: Solve) -> Method:
    adjoint = partial(constrained_adjoint.adjoint, describe)
    return Method(
        Routines(in_slices(plain), adjoint), Routines(compiled), "constrained"
    )


def _constrained_on_simplex(describe: Describe) -> Method:
    solves = constrained_simplex.solve, calls.solve_constrained_simplex
    return _constrained(describe, *(partial(solve, describe) for solve in solves))


def _one_vs_rest(solve: Solve, general: Routines) -> Routines:
    assert general.solve
    assert general.adjoint
    return Routines(
        split_solve(with_an_untied_label, solve, general.solve),
        split_adjoint(with_a_free_label, one_vs_rest.adjoint, general.adjoint),
    )


def _quadratic_on_pairs(
    solve: Solve, solve_weak: Solve, adjoint: Differentiate, general: Routines
) -> Routines:
    assert general.adjoint
    return Routines(
        split_solve(with_a_weak_link, solve, solve_weak),
        split_adjoint(with_a_weak_link, adjoint, general.adjoint),
    )


_DIVERGENCE, _QUADRATIC = _on_simplex(divergence_loss), _on_simplex(quadratic_loss)

TABLE: dict[tuple[type[Rule], str], Method] = {
    (Divergence, "general"): _DIVERGENCE,
    (Divergence, "one_vs_rest"): Method(
        _one_vs_rest(one_vs_rest.solve, _DIVERGENCE.numpy),
        _one_vs_rest(calls.solve_one_vs_rest, _DIVERGENCE.numba),
        "one_vs_rest",
        forms_hessian=False,
    ),
    (Divergence, "pairs"): Method(
        Routines(in_slices(pairwise_divergence.solve), pairwise_divergence.adjoint),
        Routines(calls.solve_pairwise_divergence, calls.pairwise_divergence_adjoint),
        "pairwise_divergence",
    ),
    (Quadratic, "general"): _QUADRATIC,
    (Quadratic, "pairs"): Method(
        _quadratic_on_pairs(
            pairwise_quadratic.solve,
            weakly_linked.solve,
            pairwise_quadratic.adjoint,
            _QUADRATIC.numpy,
        ),
        _quadratic_on_pairs(
            calls.solve_pairwise_quadratic,
            calls.solve_weakly_linked_quadratic,
            calls.pairwise_quadratic_adjoint,
            _QUADRATIC.numba,
        ),
        "pairwise_quadratic",
        direct=pairwise_quadratic.probability,
    ),
    (Divergence, "constrained"): _constrained_on_simplex(divergence_loss),
    (Divergence, "constrained_pairs"): _constrained(
        divergence_loss, constrained_pairs.solve, calls.solve_constrained_pairs
    ),
    (Quadratic, "constrained"): _constrained_on_simplex(quadratic_loss),
    (LogOdds, "general"): Method(Routines(adjoint=log_odds.adjoint)),
}

_NOTHING = Method(Routines())


def find_method(rule: Rule, structure: Structure) -> Method:
    """Return the rule's line for this code; without one, a method with no routines."""
    return TABLE.get((rule.listed_as, rule.code_kind(structure)), _NOTHING)


def has_adjoint(rule: Rule) -> bool:
    """Tell whether the rule can be differentiated on some kind of code."""
    return any(
        listed is rule.listed_as and method.numpy.adjoint
        for (listed, _), method in TABLE.items()
    )
