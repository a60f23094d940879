"""``couple`` and ``CouplingProblem``: labelled input in, labelled results out."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from .._base.arrays import Floats, Mask
from .._base.containers import Data, is_lazy
from .._base.coordinates import copy_coords
from .._base.runner import count_threads
from .._base.status import Status
from .._base.stored import FORMAT_VERSION, public
from .._codes.code import Code
from .._codes.columns import Match
from .._codes.names import label_coord
from .._declared.constrained import constraints_of
from .._declared.constraints import ConstraintsArgument
from .._declared.stated import RuleArgument, state_rule
from .._engine.choices import check_differentiable, check_rule
from .._engine.plan import Plan
from .._jit.backend import choose_backend, using
from .labelled import (
    Axes,
    read_by_classifier,
    read_candidates,
    read_outcomes,
    read_probability,
    read_scores,
    with_all_coords,
)
from .plain_problem import Problem, SolveOptions, check_options
from .records import make_record, read_record, solvers_of
from .results import by_sample, free_coords, result_dataset, sample_coords, with_shape
from .sensitivity import UNDERFLOW, adjoint, refined, standard_errors
from .solving import (
    coupling_cost,
    solve,
    solve_lazily,
    warn_if_left_to_prior,
    warn_if_unconverged,
)
from .verification import NEGLIGIBLE, losses, reference_solver, verify

if TYPE_CHECKING:
    import cvxpy


def couple(
    predictions: Data,
    code: Code | str,
    *,
    rule: RuleArgument = "kl",
    weights: Data | None = None,
    logits: bool = False,
    candidates: Data | None = None,
    constraints: ConstraintsArgument | None = None,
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
    predictions : array_like of shape (..., M), frame or DataArray
        Each classifier's probability of its +1 side, given either side. NaN
        abstains. A DataArray needs a ``classifier`` dimension; its other dimensions
        carry through, and dask input gives a lazy result. Columns that carry the
        code's names are matched by name, in any order or direction. A frame may be
        of pandas, polars, pyarrow or dask.
    code : Code, "ovo", "ovr" or "exhaustive"
        With a string, the labels come from column names such as ``pear/apple``, or
        else are 0 to K − 1.
    rule : str, AlphaDivergence or ConvexRule, default "kl"
        What is computed: ``"kl"``, ``"hellinger"``, ``"reverse_kl"``,
        ``"quadratic"``, ``"markov"``, ``"pkpd"``, ``"log_odds"``, ``"vote"`` or
        ``"normalize"``.
    weights : array_like, Series, frame or DataArray, optional
        One per classifier, or shaped like ``predictions``.
    logits : bool, default False
        Whether the predictions are log-odds. Those are clipped at ±200, and
        probabilities to within 2⁻⁵³ of 0 and 1.
    candidates : array_like of bool, of shape (..., K), frame or DataArray, optional
        The labels that each sample can have. The others get probability 0, and the
        sample is solved on the code without them. Named columns are matched by label.
    constraints : callable, optional
        Called once with p, which is indexed by label or by a list of labels, to return
        cvxpy constraints: ``lambda p: [p["cat"] >= p["dog"]]``.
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
    IdentificationWarning
        Once, if in any sample only the pseudocount decides a label's probability.

    See Also
    --------
    CouplingProblem : The same problem as an object, to verify or differentiate.
    couple_comparisons : For a long table, with other labels in every query.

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
    problem, axes, _ = _read_problem(
        predictions, code, rule, weights, logits, candidates, constraints
    )
    return _solve_labelled(problem, axes, SolveOptions(solver, tol, max_iter, n_jobs))


def _read_problem(
    predictions: Data,
    code: Code | str,
    rule: RuleArgument,
    weights: Data | None,
    logits: bool,
    candidates: Data | None,
    constraints: ConstraintsArgument | None,
) -> tuple[Problem, Axes, Match]:
    """Check all but the values. The problem's code is in the order of the columns."""
    predictions, axes, match = read_scores(predictions, code)
    code = match.column_code
    stated = state_rule(rule, match.code, constraints=constraints, columns=code)
    check_options(stated, logits, weights is not None)
    check_rule(stated, code._structure, code.labels, must_identify=candidates is None)
    free_coords(axes.dims, axes.coords)
    if weights is not None:
        weights = read_by_classifier(weights, axes, match, "weights")
    if candidates is not None:
        candidates = read_candidates(candidates, axes, code)
    problem = Problem(predictions, code, stated, bool(logits), weights, candidates)
    return problem, axes, match


def _is_lazy(problem: Problem) -> bool:
    return any(map(is_lazy, (problem.predictions, problem.weights, problem.candidates)))


def _solve_labelled(
    problem: Problem, axes: Axes, options: SolveOptions, start: Data | None = None
) -> xr.Dataset:
    """Solve now, or lazily if the input is lazy."""
    plan = problem.plan(options)
    count_threads(options.n_jobs)  # refused now, even if the work comes later
    backend = choose_backend(plan.cost(problem.size))
    if start is not None:
        start = read_probability(start, axes, problem.code, "start")
        if (start < 0).any() or np.isinf(start).any():
            raise ValueError("start must hold finite, non-negative probabilities.")
    if _is_lazy(problem):
        if plan.settings.history:
            raise ValueError(
                "A history's length is unknown until the work is done, so it cannot be "
                "lazy. Select some samples and call .compute() on them first."
            )
        solution = solve_lazily(problem, options, start, backend, axes.dims)
    else:
        with problem.naming_cells(axes.describe_sample, axes.columns), using(backend):
            solution, by_prior = solve(problem, options, start)
        warn_if_unconverged(solution, plan)
        warn_if_left_to_prior(by_prior, problem.sample, axes.describe_sample)
        solution = with_shape(solution, axes.shape)
    return result_dataset(solution, plan, problem.code, axes.dims, axes.coords)


@public
class CouplingProblem:
    """A coupling problem, to be solved, evaluated, verified or differentiated.

    The problem keeps its own copy of the input, and never changes.

    Parameters
    ----------
    predictions, code, rule, weights, logits, candidates, constraints
        As for :func:`couple`.

    Examples
    --------
    >>> import couplingopt as co
    >>> problem = co.CouplingProblem([[0.9, 0.6, 0.1]], "ovr", rule="hellinger")
    >>> result = problem.solve()
    >>> bool(problem.verify(result).verified.all())
    True
    """

    __slots__ = ("_axes", "_match", "_problem", "_rule")

    def __init__(
        self,
        predictions: Data,
        code: Code | str,
        *,
        rule: RuleArgument = "kl",
        weights: Data | None = None,
        logits: bool = False,
        candidates: Data | None = None,
        constraints: ConstraintsArgument | None = None,
    ) -> None:
        problem, axes, self._match = _read_problem(
            predictions, code, rule, weights, logits, candidates, constraints
        )
        if not _is_lazy(problem):
            with problem.naming_cells(axes.describe_sample, axes.columns):
                problem.check()
        indexes = {dim: own.copy(deep=True) for dim, own in axes.indexes.items()}
        axes = replace(axes, indexes=indexes)
        if isinstance(predictions, xr.DataArray):  # other coordinates are new already
            axes = replace(axes, coords=copy_coords(axes.coords))
        self._problem = problem.with_arrays(lambda array: array.copy())
        self._axes, self._rule = axes, rule

    @property
    def code(self) -> Code:
        """The code."""
        return self._match.code

    @property
    def rule(self) -> RuleArgument:
        """The rule, as it was given."""
        return self._rule

    @property
    def is_convex(self) -> bool:
        """Whether every local minimum is global; True too for a closed form."""
        return self._problem.rule.is_convex(self.code._structure)

    def loss(self, probability: Data) -> xr.DataArray:
        """Evaluate the rule's objective.

        Parameters
        ----------
        probability : array_like, DataArray or Dataset
            Points of the simplex, along ``label``: one for all samples or one each.

        Returns
        -------
        xarray.DataArray
            The loss by sample; NaN for a rule that has no objective. It is
            infinite outside a ``ConvexRule``'s domain, and at a point that gives mass
            to a label that is no candidate. It takes no account of constraints.
        """
        p = self._rows(probability, "probability")
        if (p < -NEGLIGIBLE).any() or (np.abs(p.sum(axis=1) - 1) > 1e-3).any():
            raise ValueError(
                "probability must be non-negative and sum to 1. Divide each row by "
                "its sum."
            )
        with self._naming_cells():
            loss = losses(self._computed(), p)
        return self._labelled(loss, "loss")

    def solve(
        self,
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        start: Data | None = None,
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
        options = SolveOptions(solver, tol, max_iter, n_jobs, history)
        return _solve_labelled(self._problem, self._axes, options, start)

    def to_cvxpy(self, sample: int | tuple[int, ...] | None = 0) -> cvxpy.Problem:
        """State the problem for cvxpy, to solve or to constrain further.

        Parameters
        ----------
        sample : int, tuple of int or None, default 0
            The sample's position, flat or by dimension. None states all the samples
            together, so that further constraints and losses can link them.

        Returns
        -------
        cvxpy.Problem
            A new problem, whose objective is the total loss. It holds the constraints
            and the candidates. Its variable is ``var_dict["probability"]``, of shape
            (K,) or (n, K), with the samples in flat order. KL on pairs is not convex in
            p, so there it is ``var_dict["log_strength"]``, whose softmax is p. To work
            in p, use ``"quadratic"`` or ``AlphaDivergence(-1, mass_weighted=True)``.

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
        from .cvxpy_problem import cvxpy_problem

        problem, axes = self._problem, self._axes
        if sample is None:
            with self._naming_cells():
                return cvxpy_problem(
                    self._computed(), (problem.size, self.code.n_labels)
                )
        try:
            if isinstance(sample, Integral):
                row = range(problem.size)[int(sample)]
            else:
                row = int(np.ravel_multi_index(sample, axes.shape))  # type: ignore[arg-type]
        except (IndexError, TypeError, ValueError):
            raise ValueError(
                f"sample={sample!r} is not a position among samples of shape "
                f"{axes.shape}."
            ) from None
        with problem.naming_cells(lambda _: axes.describe_sample(row), axes.columns):
            return cvxpy_problem(problem.sample(row), (self.code.n_labels,))

    def verify(
        self, result: Data, atol: float = 1e-5, *, solver: str = "auto"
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
            other, and the literal definition for a closed form. Another takes the
            place of the solver that the result names, or else of the default one.

        Returns
        -------
        xarray.Dataset
            ``reference_probability`` and its ``solver``; and by sample its largest
            ``difference`` from the result, and ``verified``: whether a minimiser is
            within ``atol``. That is False too where the reference is not good enough
            to tell, which ``reference_converged`` tells apart. With constraints,
            ``violation`` says how far the result is from satisfying them. A
            ``ConvexRule`` can have other minimisers than the reference, and adds the
            result's ``excess_loss`` over it.
        """
        if not isinstance(atol, Real) or not atol >= 0:
            raise ValueError(f"atol must be a number of at least 0, not {atol!r}.")
        claimed, problem = self._rows(result, "result"), self._computed()
        solver = reference_solver(problem, solver, solvers_of(result))
        axes = self._axes
        cost = coupling_cost(problem.rule, problem.code, problem.size)
        with self._naming_cells(), using(choose_backend(cost)):
            reference, figures = verify(problem, claimed, solver, float(atol))
        variables = {
            "reference_probability": by_sample(reference, axes, "label"),
            **{name: by_sample(figure, axes) for name, figure in figures.items()},
            "solver": solver,
        }
        label = label_coord(self.code.labels)
        coords = sample_coords(axes, problem.rule.name, label=label)
        attrs = {"format_version": FORMAT_VERSION, "atol": float(atol)}
        return xr.Dataset(variables, coords, attrs)

    def record(
        self, result: Data, atol: float = 1e-5, *, solver: str = "auto"
    ) -> xr.Dataset:
        """Verify a result, and return all that anyone needs to verify it again.

        Parameters
        ----------
        result, atol, solver
            As for :meth:`verify`.

        Returns
        -------
        xarray.Dataset
            Ready for ``to_netcdf``. It holds the problem's arguments, the result's
            variables, those of :meth:`verify`, whose solver is ``reference_solver``
            here, and the solvers' versions.

        Examples
        --------
        >>> import couplingopt as co
        >>> problem = co.CouplingProblem([0.9, 0.4, 0.7], "ovo", weights=[2, 1, 1])
        >>> record = problem.record(problem.solve())
        >>> bool(co.CouplingProblem.from_record(record).verify(record).verified)
        True
        """
        result = result.compute() if isinstance(result, xr.Dataset) else result
        check = self.verify(result, atol, solver=solver)
        stated = self._computed(), self._axes, self.code, self._rule
        return make_record(*stated, result, check)

    @classmethod
    def from_record(
        cls,
        record: xr.Dataset,
        *,
        rule: RuleArgument | None = None,
        constraints: ConstraintsArgument | None = None,
    ) -> Self:
        """Rebuild the problem of a :meth:`record`. Nothing in the record is run.

        Parameters
        ----------
        record : xarray.Dataset
            A record, or a selection of its samples.
        rule, constraints : optional
            What a file cannot hold: the problem's ``ConvexRule``, or its function of
            constraints if they are not all linear.

        Returns
        -------
        CouplingProblem
        """
        return cls(**read_record(record, rule, constraints))

    def log_probability_gradient(self, result: Data, y: Data) -> xr.DataArray:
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
            prediction that abstains, is clipped or is left out with its label, and
            NaN for a sample that did not converge. Linear constraints that bind are
            held as equalities.

        Raises
        ------
        ValueError
            If a sample's label has probability zero. A pseudocount prevents that.
            Also if a constraint that is not linear binds.

        Examples
        --------
        >>> import couplingopt as co
        >>> problem = co.CouplingProblem([0.9, 0.6, 0.1], "ovr", rule="reverse_kl")
        >>> problem.log_probability_gradient(problem.solve(), 0).values.round(3)
        array([ 0.157, -0.139, -0.019])
        """
        check_differentiable(self._problem.rule)
        outcomes, problem = read_outcomes(y, self._axes, self.code), self._computed()
        is_outcome = outcomes[:, None] == np.arange(self.code.n_labels)
        plan = Plan(problem.rule, problem.code._structure)
        constraints = constraints_of(problem.rule)
        # Under constraints, the answer may have to be refined first.
        cost = plan.cost if constraints else plan.adjoint_cost
        with self._naming_cells(), using(choose_backend(cost(problem.size))):
            p, solved = self._optimum(result, problem)
            gradient, at_zero = adjoint(problem, p, is_outcome.astype(float))
        stuck = np.flatnonzero(solved & (at_zero | (p < UNDERFLOW))[is_outcome])
        if stuck.size:
            row, label = int(stuck[0]), outcomes[stuck[0]]
            cure = "Use a pseudocount, as in AlphaDivergence(alpha, pseudocount=0.01)."
            if not problem.masks(slice(row, row + 1))[0, label]:
                cure = "Make it one of that sample's candidates."
            elif constraints:
                cure = f"If the constraints force that, loosen them. Otherwise: {cure}"
            raise ValueError(
                f"At {self._axes.describe_sample(row)} ({stuck.size} samples in all) "
                f"the label {self.code.labels[label]!r} has probability zero, so its "
                f"logarithm has no gradient. {cure}"
            )
        gradient[~solved] = np.nan
        names = xr.Variable("classifier", list(problem.code.names))
        return self._labelled(gradient, "gradient", classifier=names)

    def standard_error(self, result: Data, counts: Data) -> xr.DataArray:
        """Give the probabilities' standard errors, from the classifiers' trials.

        Each prediction is taken to be a share of ``counts`` trials, which no other
        classifier saw. Shared trials make these errors too small. With J = ∂p/∂logit r,
        and ρ the predictions that p implies, the covariance is ::

            J · diag(1 / (counts · ρ · (1 − ρ))) · Jᵀ,   with J taken at r = ρ

        It covers the rules that :meth:`log_probability_gradient` does, and costs K
        times as much.

        Parameters
        ----------
        result : xarray.Dataset
            This problem's solution.
        counts : number, array_like, Series, frame or DataArray
            The numbers of trials, shaped like ``weights``, or one for all.

        Returns
        -------
        xarray.DataArray
            By sample and label. It is 0 for a label that the candidates or constraints
            rule out. It is NaN for any other label of probability zero, and in a sample
            that did not converge.
            Linear constraints that bind are held as equalities.

        Raises
        ------
        ValueError
            If a constraint that is not linear binds.

        Examples
        --------
        >>> import couplingopt as co
        >>> problem = co.CouplingProblem([0.8], "ovo")
        >>> problem.standard_error(problem.solve(), counts=100).values.round(3)
        array([0.04, 0.04])
        """
        check_differentiable(self._problem.rule)
        problem, code = self._computed(), self.code
        cost = coupling_cost(problem.rule, problem.code, problem.size * code.n_labels)
        with self._naming_cells(), using(choose_backend(cost)):
            p, solved = self._optimum(result, problem)
            if not isinstance(counts, Real):
                counts = read_by_classifier(counts, self._axes, self._match, "counts")
            counts = np.broadcast_to(
                np.asarray(counts, float), problem.predictions.shape
            )
            errors = standard_errors(
                problem, p, solved, counts.reshape(-1, code.n_classifiers)
            )
        return self._labelled(errors, "standard_error", label=label_coord(code.labels))

    def _computed(self) -> Problem:
        return self._problem.with_arrays(np.asarray)

    def _naming_cells(self) -> AbstractContextManager[None]:
        axes = self._axes
        return self._problem.naming_cells(axes.describe_sample, axes.columns)

    def _rows(self, probability: Data, what: str) -> Floats:
        p = read_probability(probability, self._axes, self.code, what)
        return p.reshape(-1, self.code.n_labels)

    def _optimum(self, result: Data, problem: Problem) -> tuple[Floats, Mask]:
        """Return the p at which to differentiate, and which samples have one."""
        p, tol = self._rows(result, "result"), math.inf
        solved = np.isfinite(p.sum(axis=1))
        if isinstance(result, xr.Dataset) and "status" in result:
            status = with_all_coords(result).status.broadcast_like(result.label)
            solved &= self._rows(status, "result")[:, 0] < Status.MAX_ITER
            tol = result.attrs.get("tol", tol)
        return refined(problem, p, tol), solved

    def _labelled(self, rows: Floats, name: str, **last: xr.Variable) -> xr.DataArray:
        coords = sample_coords(self._axes, self._problem.rule.name, **last)
        return xr.DataArray(by_sample(rows, self._axes, *last), coords, name=name)

    # A pickle holds the constructor's arguments, and nothing private.
    def __getstate__(self) -> dict[str, Any]:
        problem, axes, weights = self._problem, self._axes, self._problem.weights
        data, names = problem.predictions, list(problem.code.names)
        dims, index = (*axes.dims, "classifier"), axes.indexes.get("sample")
        stacked = isinstance(axes.coords.indexes.get("sample"), pd.MultiIndex)
        if isinstance(index, pd.MultiIndex) and not stacked and not is_lazy(data):
            predictions = pd.DataFrame(data, index, names)  # its levels stay an index
        else:
            predictions = xr.DataArray(data, axes.coords, dims)
            predictions = predictions.assign_coords(classifier=names)
        if weights is not None:
            weights = xr.DataArray(
                weights, {"classifier": names}, dims[-weights.ndim :]
            )
        constraints = constraints_of(problem.rule)
        return {
            "predictions": predictions,
            "code": self.code,
            "rule": self._rule,
            "weights": weights,
            "logits": problem.logits,
            "candidates": problem.candidates,
            "constraints": None if constraints is None else constraints.argument,
        }

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        CouplingProblem.__init__(self, **arguments)

    def __repr__(self) -> str:
        problem = self._problem
        parts = [
            f"rule {problem.rule.name!r}",
            f"{problem.size} samples",
            f"{problem.code.n_classifiers} classifiers",
            f"{problem.code.n_labels} labels",
        ]
        if problem.candidates is not None:
            parts.append("candidates")
        if constraints := constraints_of(problem.rule):
            parts.append(str(constraints))
        return f"<CouplingProblem: {', '.join(parts)}>"
