"""The public face of the engine: ``couple`` and ``CouplingProblem``."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from .._base.blocks import for_each_chunk
from .._base.status import Status
from .._base.stored import FORMAT_VERSION, public
from .._codes.code import Code
from .._codes.names import label_coord
from .._rules.alpha import AlphaDivergence
from .._rules.base import Objective
from .._solvers.chunks import chunk_size
from .._solvers.dispatch import CONVEX_CHOICES
from .._solvers.gradient import backpropagate_samples, check_differentiable
from .dataset import free_coords
from .labelled import read_outcomes, read_probability
from .statement import Statement
from .verify import reference_answer

if TYPE_CHECKING:
    import cvxpy


def couple(
    predictions: Any,
    code: Code | str,
    *,
    rule: str | AlphaDivergence = "kl",
    weights: Any = None,
    logits: bool = False,
    solver: str = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    n_jobs: int | None = None,
) -> xr.Dataset:
    """Turn binary classifiers' predictions into class probabilities.

    For each sample, the default rule finds the p that solves ::

        minimise    Σ_a w_a · KL(r_a ‖ q⁺_a / (q⁺_a + q⁻_a))
        subject to  p ≥ 0,  Σ p = 1

    where r_a is classifier a's prediction, and q⁺_a and q⁻_a are the sums of p over
    its two sides.

    Parameters
    ----------
    predictions : array_like of shape (..., M), DataFrame or DataArray
        Each classifier's probability of its +1 side, given either side. NaN
        abstains. A DataArray needs a ``classifier`` dimension; its other dimensions
        carry through, and dask input gives a lazy result. Columns that carry the
        code's names are matched by name, in any order or direction.
    code : Code, "ovo", "ovr" or "exhaustive"
        With a string, the labels come from column names such as ``pear/apple``, or
        else are 0 to K − 1.
    rule : str or AlphaDivergence, default "kl"
        What is computed: ``"kl"``, ``"hellinger"``, ``"reverse_kl"``,
        ``"quadratic"``, ``"markov"``, ``"pkpd"``, ``"log_odds"``, ``"vote"`` or
        ``"normalize"``.
    weights : array_like, Series, DataFrame or DataArray, optional
        One per classifier, or shaped like ``predictions``.
    logits : bool, default False
        Whether the predictions are log-odds. Those are clipped at ±200, and
        probabilities to within 2⁻⁵³ of 0 and 1.
    solver : str, default "auto"
        How it is computed: ``"newton"``, ``"em"``, ``"mm"``, ``"cvxpy"`` or
        ``"scipy"``, or ``"closed_form"`` for a rule that minimises nothing.
    tol : float, optional
        The gap, or on a problem that is not convex the KKT residual, at which a
        sample has converged. It shrinks with weights that average under 1, and
        never falls below the loss's rounding error. Each solver has its default.
    max_iter : int, optional
        The most iterations for one sample. Each solver has its default.
    n_jobs : int, optional
        Threads: None is one, and −1 is all.

    Returns
    -------
    xarray.Dataset
        ``probability`` by sample and label; ``loss``, ``gap``, ``n_iter``,
        ``status`` and ``converged`` by sample; and the ``solver`` that ran.

    Warns
    -----
    ConvergenceWarning
        Once, if any sample ends as ``Status.MAX_ITER``.

    See Also
    --------
    CouplingProblem : The same problem as an object, to verify or constrain.

    Examples
    --------
    >>> import couplingopt as co
    >>> code = co.Code.one_vs_one(["pear", "apple", "fig"])
    >>> result = co.couple([[0.9, 0.4, 0.7]], code)
    >>> result.probability.values.round(3)
    array([[0.481, 0.242, 0.277]])
    >>> co.Status(result.status.item()).name
    'OPTIMAL'
    """
    statement = Statement.read(predictions, code, rule, weights, logits)
    return statement.solve(solver, tol, max_iter, None, False, n_jobs)


@public
class CouplingProblem:
    """A coupling problem, to be solved, evaluated, verified or differentiated.

    The problem keeps its own copy of the input, and never changes.

    Parameters
    ----------
    predictions, code, rule, weights, logits
        As for :func:`couple`.

    Examples
    --------
    >>> import couplingopt as co
    >>> problem = co.CouplingProblem([[0.9, 0.6, 0.1]], "ovr", rule="hellinger")
    >>> result = problem.solve()
    >>> bool(problem.verify(result).verified.all())
    True
    """

    __slots__ = ("_statement",)

    def __init__(
        self,
        predictions: Any,
        code: Code | str,
        *,
        rule: str | AlphaDivergence = "kl",
        weights: Any = None,
        logits: bool = False,
    ) -> None:
        statement = Statement.read(predictions, code, rule, weights, logits)
        self._statement = statement.checked_copy()

    @property
    def code(self) -> Code:
        """The code."""
        return self._statement.given.code

    @property
    def rule(self) -> str | AlphaDivergence:
        """The rule, as it was given."""
        return self._statement.rule_argument

    @property
    def is_convex(self) -> bool:
        """Whether every local minimum is global; True too for a closed form."""
        return self._statement.rule.is_convex(self.code._structure)

    def loss(self, probability: Any) -> xr.DataArray:
        """Evaluate the rule's objective.

        Parameters
        ----------
        probability : array_like, DataArray or Dataset
            Points of the simplex, along ``label``: one for all samples or one each.

        Returns
        -------
        xarray.DataArray
            The loss by sample; NaN for a rule that has no objective.
        """
        statement, rule = self._statement, self._statement.rule
        p, samples = self._rows(probability, "probability"), statement.samples()
        if (p < -1e-6).any() or (np.abs(p.sum(axis=1) - 1) > 1e-3).any():
            raise ValueError(
                "probability must be non-negative and sum to 1. Divide each row by "
                "its sum."
            )
        p = p.clip(0) / p.clip(0).sum(axis=1, keepdims=True)
        loss = np.full(samples.size, np.nan)

        def work(start: int, stop: int) -> None:
            if isinstance(rule, Objective):
                loss[start:stop] = rule.loss(samples.batch(start, stop), p[start:stop])

        with statement.naming_cells():
            for_each_chunk(work, samples.size, chunk_size(samples.structure))
        loss[np.isnan(p).any(axis=1)] = np.nan
        return self._label(loss.clip(0)).rename("loss")

    def solve(
        self,
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        start: Any = None,
        history: bool = False,
        n_jobs: int | None = None,
    ) -> xr.Dataset:
        """Solve every sample.

        Parameters
        ----------
        solver, tol, max_iter, n_jobs
            As for :func:`couple`.
        start : array_like, DataArray or Dataset, optional
            Probabilities to start from: one vector for all samples or one each. On a
            problem that is not convex it replaces the search over several starts.
            Direct solves, the one-vs-rest root and cvxpy have no use for it.
        history : bool, default False
            Add ``loss_history`` and ``gap_history`` by sample and ``iteration``,
            where iteration 0 is the start. They are NaN once a sample has stopped.

        Returns
        -------
        xarray.Dataset
            As for :func:`couple`.
        """
        return self._statement.solve(solver, tol, max_iter, start, history, n_jobs)

    def to_cvxpy(self, sample: int | tuple[int, ...] = 0) -> cvxpy.Problem:
        """State one sample's problem for cvxpy, to solve or to constrain further.

        Parameters
        ----------
        sample : int or tuple of int, default 0
            The sample's position, flat or by dimension.

        Returns
        -------
        cvxpy.Problem
            A new problem, whose objective is the loss. Its variable is
            ``var_dict["probability"]``, or for KL on pairs
            ``var_dict["log_strength"]``, whose softmax is p.

        Examples
        --------
        >>> import couplingopt as co
        >>> import cvxpy as cp
        >>> problem = co.CouplingProblem([0.9, 0.4, 0.7], "ovo", rule="quadratic")
        >>> base = problem.to_cvxpy()
        >>> p = base.var_dict["probability"]
        >>> _ = cp.Problem(base.objective, [*base.constraints, p[0] <= 0.3]).solve()
        >>> float(p.value[0].round(4))
        0.3
        """
        import cvxpy as cp

        rule, batch = self._statement.rule, self._statement.one_sample(sample)
        if not isinstance(rule, Objective) or not self.is_convex:
            fault = (
                "is not convex on this code" if not self.is_convex else "is a formula"
            )
            raise ValueError(
                f"rule={rule.name!r} {fault}, so cvxpy cannot state it; "
                f"{CONVEX_CHOICES}."
            )
        form = rule.cvxpy_form(batch)
        form.assign(batch.r[0], batch.weights[0], rule.prior(self.code.n_labels))
        return cp.Problem(form.objective, form.constraints)

    def verify(
        self, result: Any, atol: float = 1e-5, *, solver: str = "auto"
    ) -> xr.Dataset:
        """Check a result against an independent solver, at milliseconds a sample.

        Parameters
        ----------
        result : Dataset, DataArray or array_like
            A result of this problem, or just its probabilities.
        atol : float, default 1e-5
            The largest difference in any probability that counts as agreement.
        solver : {"auto", "cvxpy", "scipy"}, default "auto"
            ``"auto"`` is cvxpy on a convex problem, SciPy from several starts on any
            other, and the literal definition for a closed form.

        Returns
        -------
        xarray.Dataset
            ``reference_probability``; and by sample its largest ``difference`` from
            the result, and ``verified``. That is False too where the reference solve
            failed, which ``reference_converged`` tells apart.
        """
        if not isinstance(atol, Real) or not atol >= 0:
            raise ValueError(f"atol must be a number of at least 0, not {atol!r}.")
        statement, claimed = self._statement, self._rows(result, "result")
        samples = statement.samples()
        with statement.naming_cells():
            reference, solved, used = reference_answer(
                statement.given.column_code,
                statement.rule,
                samples,
                claimed.reshape(*samples.shape, claimed.shape[1]),
                solver,
            )
        difference = np.abs(reference - claimed).max(axis=1)
        labels = label_coord(self.code.labels)
        variables = {
            "reference_probability": self._label(reference, label=labels),
            "difference": self._label(difference),
            "verified": self._label(solved & (difference <= atol)),
            "reference_converged": self._label(solved),
            "solver": used,
        }
        attrs = {"format_version": FORMAT_VERSION, "atol": float(atol)}
        return xr.Dataset(variables, attrs=attrs)

    def log_probability_gradient(self, result: Any, y: Any) -> xr.DataArray:
        """Differentiate log p of each sample's label in the classifiers' logits.

        With it, any differentiable base model can be trained through the coupling.
        It costs O(K) on one-vs-rest and one linear solve otherwise, and covers the
        α-divergences, ``"quadratic"`` and ``"log_odds"``.

        Parameters
        ----------
        result : xarray.Dataset
            This problem's solution.
        y : array_like
            A label for each sample, or one for all.

        Returns
        -------
        xarray.DataArray
            ∂ log p_y / ∂ logit r by sample and classifier, with the classifiers in
            the order and direction of the predictions' columns. It is 0 for a
            prediction that abstains or is clipped, and NaN for a sample that did
            not converge.

        Raises
        ------
        ValueError
            If a sample's label has probability zero. A pseudocount prevents that.

        Examples
        --------
        >>> import couplingopt as co
        >>> problem = co.CouplingProblem([0.9, 0.6, 0.1], "ovr", rule="reverse_kl")
        >>> problem.log_probability_gradient(problem.solve(), 0).values.round(3)
        array([ 0.157, -0.139, -0.019])
        """
        statement, given = self._statement, self._statement.given
        check_differentiable(statement.rule)
        p, outcomes = self._rows(result, "result"), read_outcomes(y, given)
        is_outcome = outcomes[:, None] == np.arange(p.shape[1])
        solved = np.isfinite(p).all(axis=1)
        if isinstance(result, xr.Dataset) and "status" in result:
            status = self._rows(result.status.broadcast_like(result.label), "result")
            solved &= status[:, 0] < Status.MAX_ITER
        with statement.naming_cells():
            gradient, at_zero = backpropagate_samples(
                statement.rule, statement.samples(), p, is_outcome
            )
        stuck = np.flatnonzero(solved & (at_zero | (p < 1e-290))[is_outcome])
        if stuck.size:
            raise ValueError(
                f"At {given.describe_sample(stuck[0])} ({stuck.size} samples in all) "
                f"the label {self.code.labels[outcomes[stuck[0]]]!r} has probability "
                "zero, so its logarithm has no gradient. Use a pseudocount, as in "
                "AlphaDivergence(alpha, pseudocount=0.01)."
            )
        gradient[~solved] = np.nan
        names = list(given.column_code.names)
        return self._label(gradient, classifier=names).rename("gradient")

    def _rows(self, probability: Any, what: str) -> Any:
        given = self._statement.given
        return read_probability(probability, given, what).reshape(
            -1, self.code.n_labels
        )

    def _label(self, rows: Any, **last: Any) -> xr.DataArray:
        """Give flat rows the samples' dimensions and coordinates."""
        given = self._statement.given
        data = rows.reshape((*given.shape, *rows.shape[1:]))
        labelled = xr.DataArray(data, last, (*given.dims, *last))
        coords = free_coords(given.dims, given.coords)
        return labelled.assign_coords(coords).assign_coords(
            rule=self._statement.rule.name
        )

    # A pickle holds the constructor's arguments, and nothing private.
    def __getstate__(self) -> dict[str, Any]:
        return self._statement.arguments()

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        CouplingProblem.__init__(self, **arguments)

    def __repr__(self) -> str:
        given = self._statement.given
        return (
            f"<CouplingProblem: rule {self._statement.rule.name!r}, "
            f"{int(np.prod(given.shape))} samples, {self.code.n_classifiers} "
            f"classifiers, {self.code.n_labels} labels>"
        )
