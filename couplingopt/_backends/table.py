"""The one table from a rule, a kind of code and a back end to a solve and an adjoint.

A rule is looked up by its exact class. A subclass may change the loss, so it inherits
no line, and nothing is ever solved or differentiated as if it were another rule.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from .._base.arrays import Floats
from .._codes.structure import Structure
from .._rules.alpha import Divergence
from .._rules.base import Rule
from .._rules.batch import Batch
from .._rules.log_odds import LogOdds
from .._rules.quadratic import Quadratic
from . import costs
from .choice import Backend, run_on
from .forms import divergence_loss, quadratic_loss
from .interface import Adjoint, Differentiate, Outcome, Settings, Solve
from .numba import calls
from .numpy import log_odds, one_vs_rest
from .split import split_adjoint, split_solve, weakly_linked, with_a_free_label

_Result = TypeVar("_Result")


class Routines(NamedTuple):
    """What one back end offers for a rule on a kind of code."""

    solve: Solve | None = None
    adjoint: Differentiate | None = None


class Method(NamedTuple):
    """A line of the table. Where numba has no routine, NumPy's serves both."""

    numpy: Routines
    numba: Routines = Routines()
    seconds: Callable[[Structure], float] | None = None  # per sample, in NumPy
    forms_hessian: bool = True

    def numpy_seconds(self, structure: Structure, n_samples: int) -> float:
        """Estimate the NumPy time that a kernel could save.

        Kernels work on eight samples at once, so they save nothing on the first.
        """
        if self.seconds is None:
            return 0.0
        return max(n_samples - 1, 0) * self.seconds(structure)

    def solve(
        self,
        backend: Backend,
        rule: Rule,
        batch: Batch,
        log_start: Floats | None,
        settings: Settings,
    ) -> Outcome:
        """Solve a batch."""
        routines = self.numpy.solve, self.numba.solve
        return _run(backend, *routines, rule, batch, log_start, settings)

    def adjoint(
        self, backend: Backend, rule: Rule, batch: Batch, p: Floats, cotangent: Floats
    ) -> Adjoint:
        """Carry a gradient in log p back to the logits, at the optimum p."""
        routines = self.numpy.adjoint, self.numba.adjoint
        return _run(backend, *routines, rule, batch, p, cotangent)


def _run(
    backend: Backend,
    plain: Callable[..., _Result] | None,
    compiled: Callable[..., _Result] | None,
    *arguments: object,
) -> _Result:
    if plain is None:
        raise NotImplementedError("The table lists no such routine for this rule.")
    if backend == "numpy" or compiled is None:
        return plain(*arguments)
    return run_on(
        backend, numpy=partial(plain, *arguments), numba=partial(compiled, *arguments)
    )


_divergence = Routines(
    partial(calls.solve_simplex, divergence_loss),
    partial(calls.simplex_adjoint, divergence_loss),
)
_quadratic = Routines(
    partial(calls.solve_simplex, quadratic_loss),
    partial(calls.simplex_adjoint, quadratic_loss),
)
_one_vs_rest = Routines(
    calls.solve_one_vs_rest,
    split_adjoint(with_a_free_label, one_vs_rest.adjoint, _divergence.adjoint),
)
_pair_odds = Routines(
    calls.solve_pairwise_divergence, calls.pairwise_divergence_adjoint
)
_pairs = Routines(
    split_solve(
        weakly_linked,
        calls.solve_pairwise_quadratic,
        calls.solve_weakly_linked_quadratic,
    ),
    split_adjoint(weakly_linked, calls.pairwise_quadratic_adjoint, _quadratic.adjoint),
)

TABLE: dict[tuple[type[Rule], str], Method] = {
    (Divergence, "one_vs_rest"): Method(
        _one_vs_rest, _one_vs_rest, costs.one_vs_rest, forms_hessian=False
    ),
    (Divergence, "pairs"): Method(_pair_odds, _pair_odds, costs.pairwise_divergence),
    (Divergence, "general"): Method(_divergence, _divergence, costs.simplex),
    (Quadratic, "pairs"): Method(_pairs, _pairs, costs.pairwise_quadratic),
    (Quadratic, "general"): Method(_quadratic, _quadratic, costs.simplex),
    (LogOdds, "general"): Method(Routines(adjoint=log_odds.adjoint)),
}

_NOTHING = Method(Routines())


def find_method(rule: Rule, structure: Structure) -> Method:
    """Return the rule's line for this code; without one, a method with no routines."""
    return TABLE.get((type(rule), rule.code_kind(structure)), _NOTHING)


def has_adjoint(rule: Rule) -> bool:
    """Tell whether the rule can be differentiated on some kind of code."""
    return any(
        listed is type(rule) and method.numpy.adjoint
        for (listed, _), method in TABLE.items()
    )
