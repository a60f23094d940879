"""The public face of the engine: ``couple`` and ``CouplingProblem``."""

from __future__ import annotations

import math
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from .._base.arrays import Floats, Mask
from .._base.containers import Data
from .._base.status import Status
from .._base.stored import FORMAT_VERSION, public
from .._codes.code import Code
from .._codes.names import label_coord
from .._declared.constraints import ConstraintsArgument
from .._declared.stated import RuleArgument
from .._engine.plan import check_differentiable
from .candidates import Instance
from .dataset import free_coords
from .export import cvxpy_problem
from .labelled import read_outcomes, read_probability, read_weights, with_all_coords
from .sensitivity import UNDERFLOW, backpropagate, refined, standard_errors
from .solving import Options
from .statement import Arguments, Statement
from .verify import NEGLIGIBLE, losses, reference_answer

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
    arguments = Arguments(
        predictions=predictions,
        code=code,
        rule=rule,
        weights=weights,
        logits=logits,
        candidates=candidates,
        constraints=constraints,
    )
    return Statement.read(arguments).solve(
        Options(solver, tol, max_iter, False, n_jobs)
    )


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

    __slots__ = ("_statement",)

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
        arguments = Arguments(
            predictions=predictions,
            code=code,
            rule=rule,
            weights=weights,
            logits=logits,
            candidates=candidates,
            constraints=constraints,
        )
        self._statement = Statement.read(arguments).checked_copy()

    @property
    def code(self) -> Code:
        """The code."""
        return self._statement.given.code

    @property
    def rule(self) -> RuleArgument:
        """The rule, as it was given."""
        return self._statement.rule_argument

    @property
    def is_convex(self) -> bool:
        """Whether every local minimum is global; True too for a closed form."""
        return self._statement.rule.is_convex(self.code._structure)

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
            infinite at a point that gives mass to a label that is no candidate, but
            takes no account of constraints.
        """
        p = self._rows(probability, "probability")
        if (p < -NEGLIGIBLE).any() or (np.abs(p.sum(axis=1) - 1) > 1e-3).any():
            raise ValueError(
                "probability must be non-negative and sum to 1. Divide each row by "
                "its sum."
            )
        with self._statement.naming_cells():
            return self._label(losses(self._statement.instance(), p)).rename("loss")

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
        return self._statement.solve(
            Options(solver, tol, max_iter, history, n_jobs), start
        )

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
            ``var_dict["log_strength"]``, whose softmax is p. It has an entry for every
            label, and the problem holds the constraints and the candidates.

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
        statement = self._statement
        row = statement.flat_position(sample)
        at = tuple(map(int, np.unravel_index(row, statement.given.shape)))
        with statement.naming_cells(row):
            return cvxpy_problem(statement.instance(at))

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
            other, and the literal definition for a closed form.

        Returns
        -------
        xarray.Dataset
            ``reference_probability``; and by sample its largest ``difference`` from
            the result, and ``verified``. That is False too where the reference solve
            failed, which ``reference_converged`` tells apart. With constraints,
            ``violation`` says how far the result is from satisfying them. A
            ``ConvexRule`` can have many minimisers, so its result is judged by that
            and by its ``excess_loss`` over the reference.
        """
        if not isinstance(atol, Real) or not atol >= 0:
            raise ValueError(f"atol must be a number of at least 0, not {atol!r}.")
        statement, claimed = self._statement, self._rows(result, "result")
        instance, rule = statement.instance(), statement.rule
        with statement.naming_cells():
            reference = reference_answer(instance, claimed, solver, float(atol))
        figures = {
            "difference": np.abs(reference.probability - claimed).max(axis=1),
            "verified": reference.solved & reference.agrees,
            "reference_converged": reference.solved,
        }
        if rule.constraints is not None:
            figures["violation"] = rule.constraints.violation(claimed)
        if not rule.has_unique_minimiser:
            least = losses(instance, reference.probability)
            figures["excess_loss"] = losses(instance, claimed) - least
        variables = {
            "reference_probability": self._by_label(reference.probability),
            **{name: self._label(figure) for name, figure in figures.items()},
            "solver": reference.solver,
        }
        attrs = {"format_version": FORMAT_VERSION, "atol": float(atol)}
        return xr.Dataset(variables, attrs=attrs)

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
        statement, given = self._statement, self._statement.given
        check_differentiable(statement.rule)
        outcomes, instance = read_outcomes(y, given), statement.instance()
        p, solved = self._optimum(result, instance)
        is_outcome = outcomes[:, None] == np.arange(p.shape[1])
        with statement.naming_cells():
            gradient, at_zero = backpropagate(instance, p, is_outcome.astype(float))
        stuck = np.flatnonzero(solved & (at_zero | (p < UNDERFLOW))[is_outcome])
        if stuck.size:
            row, label = int(stuck[0]), outcomes[stuck[0]]
            cure = "Use a pseudocount, as in AlphaDivergence(alpha, pseudocount=0.01)."
            if not instance.masks(row, row + 1)[0, label]:
                cure = "Make it one of that sample's candidates."
            elif statement.rule.constraints is not None:
                cure = f"If the constraints force that, loosen them. Otherwise: {cure}"
            raise ValueError(
                f"At {given.describe_sample(row)} ({stuck.size} samples in all) the "
                f"label {self.code.labels[label]!r} has probability zero, so its "
                f"logarithm has no gradient. {cure}"
            )
        gradient[~solved] = np.nan
        names = xr.Variable("classifier", list(given.column_code.names))
        return self._label(gradient, classifier=names).rename("gradient")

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
        statement, given = self._statement, self._statement.given
        check_differentiable(statement.rule)
        instance, shape = statement.instance(), given.table.data.shape
        p, solved = self._optimum(result, instance)
        if not isinstance(counts, Real):
            counts = read_weights(counts, given, "counts")
        counts = np.broadcast_to(np.asarray(counts, float), shape).reshape(
            -1, shape[-1]
        )
        with statement.naming_cells():
            errors = standard_errors(instance, p, solved, counts)
        return self._by_label(errors).rename("standard_error")

    def _rows(self, probability: Data, what: str) -> Floats:
        given = self._statement.given
        return read_probability(probability, given, what).reshape(
            -1, self.code.n_labels
        )

    def _optimum(self, result: Data, instance: Instance) -> tuple[Floats, Mask]:
        """Return the p at which to differentiate, and which samples have one."""
        p, tol = self._rows(result, "result"), math.inf
        solved = np.isfinite(p.sum(axis=1))
        if isinstance(result, xr.Dataset) and "status" in result:
            status = with_all_coords(result).status.broadcast_like(result.label)
            solved &= self._rows(status, "result")[:, 0] < Status.MAX_ITER
            tol = result.attrs.get("tol", tol)
        with self._statement.naming_cells():
            return refined(instance, p, tol), solved

    def _by_label(self, rows: Floats) -> xr.DataArray:
        return self._label(rows, label=label_coord(self.code.labels))

    def _label(self, rows: Floats | Mask, **last: xr.Variable) -> xr.DataArray:
        """Give flat rows the samples' dimensions and coordinates."""
        given = self._statement.given
        data = rows.reshape((*given.shape, *rows.shape[1:]))
        labelled = xr.DataArray(data, last, (*given.dims, *last))
        coords = free_coords(given.dims, given.coords)
        return labelled.assign_coords(coords).assign_coords(
            rule=self._statement.rule.name
        )

    # A pickle holds the constructor's arguments, and nothing private.
    def __getstate__(self) -> Arguments:
        return self._statement.arguments()

    def __setstate__(self, arguments: Arguments) -> None:
        CouplingProblem.__init__(self, **arguments)

    def __repr__(self) -> str:
        statement, code = self._statement, self.code
        parts = [
            f"rule {statement.rule.name!r}",
            f"{math.prod(statement.given.shape)} samples",
            f"{code.n_classifiers} classifiers",
            f"{code.n_labels} labels",
        ]
        if statement.candidates is not None:
            parts.append("candidates")
        if statement.rule.constraints is not None:
            parts.append(str(statement.rule.constraints))
        return f"<CouplingProblem: {', '.join(parts)}>"
