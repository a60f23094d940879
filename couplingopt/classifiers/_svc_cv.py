"""The support vector classifier that tunes itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._base.arrays import Floats
from .._base.containers import Data, in_memory
from .._base.runner import progress
from .._base.stored import public
from .._calibration.blend import fit_stack
from .._calibration.calibration import fit_calibration
from .._calibration.fitted_model import (
    Calibration,
    FittedModel,
    Member,
    stack_calibrations,
)
from .._calibration.folds import Fold, Seed, Splits
from .._calibration.out_of_fold import OutOfFold
from .._calibration.rule_choice import choose_rule
from .._calibration.training_set import (
    ClassWeight,
    TrainingSet,
)
from .._codes.code import Code
from .._declared.stated import RuleLike
from .._jit.backend import choose_backend, using
from .._svm.fitting import fit_grid, training_cost
from .._svm.kernels import KernelLike, check_rows
from .._svm.scoring import KERNELS_WITH_GAMMA, Machine, ensemble_of, with_vectors
from ._predictions import CoupledPredictions
from ._svc import KernelTags

if TYPE_CHECKING:
    import xarray as xr


class _Setting(NamedTuple):
    """One C and gamma, fitted. ``log_p`` is on the held-out rows."""

    machine: Machine
    calibration: Calibration
    log_p: Floats


@public
class CoupledSVCCV(KernelTags, CoupledPredictions, BaseEstimator):
    """A :class:`CoupledSVC` that tunes ``C`` and ``gamma``, and stacks the grid.

    Every setting s is trained and calibrated on the same folds, and gives the
    probabilities p_s. The stack is softmax(Σ_s w_s·log p_s), where the weights w ≥ 0
    minimise the summed out-of-fold log loss plus 5‖w‖².

    Parameters
    ----------
    Cs : sequence of float, default=(1, 10, 100, 1000)
        The values of ``C`` to try.
    gammas : sequence of float, default=(1/16, 1/4, 1, 4)
        The values of ``gamma`` to try, as multiples of a scale. That is 1/Σσ² for the
        RBF kernel and √π/Σσ for the Laplacian, from the columns' standard deviations,
        and otherwise ``gamma="scale"``. A kernel without gamma is tried once a ``C``.
    kernel : str, callable or sequence of str, default="rbf"
        As in :class:`sklearn.svm.SVC`, or ``"laplacian"``. A sequence of kernels that
        have a gamma tries the grid with each. ``("rbf", "laplacian")`` tends to give
        the best probabilities.
    combine : {"stack", "best"}, default="stack"
        ``"best"`` keeps only the setting with the least out-of-fold log loss.
    cv : int, splitter or list of (train, test), default=5
        An integer gives shuffled, stratified folds that keep each of ``groups`` whole.
    class_weight : dict or "balanced", optional
        Multiplies ``C``, and weights the calibration and the stack.
    n_jobs : int, optional
        Threads for fitting and predicting. -1 uses all cores.
    random_state : int or RandomState, optional
        Seeds the folds, which are repeatable even without it.
    verbose : int, default=0
        Show a progress bar over the settings, with the time left.
    degree, coef0, tol, cache_size, max_iter
        As in ``SVC``.

    Attributes
    ----------
    C_, gamma_ : float
        The setting with the least out-of-fold log loss. ``gamma_`` is absolute, ready
        for :class:`CoupledSVC`. :meth:`pairwise_decision_function` and
        :meth:`predict_binary` describe this setting.
    kernel_ : str or callable
        That setting's kernel.
    cv_results_ : Dataset
        Over ``C`` and the multiples ``gamma``, both ascending: each setting's
        out-of-fold ``log_loss`` and ``accuracy``, and its ``weight`` in the stack. A
        sequence of kernels adds a first dimension, ``kernel``.
    n_iter_ : ndarray of shape (n_pairs,)
        The solver's steps at that setting, from its warm start.
    classes_, code_, rule_, class_weight_, n_features_in_, feature_names_in_
        As in :class:`CoupledSVC`.

    Examples
    --------
    >>> import couplingopt as co
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = co.CoupledSVCCV(Cs=(1, 10), gammas=(1 / 4, 1)).fit(X, y)
    >>> model.predict(X[[0, 100]])
    array([0, 2])
    >>> model.cv_results_["weight"].shape
    (2, 2)
    """

    def __init__(
        self,
        *,
        Cs: ArrayLike = (1, 10, 100, 1000),
        gammas: ArrayLike = (1 / 16, 1 / 4, 1, 4),
        kernel: KernelLike | Sequence[str] = "rbf",
        combine: str = "stack",
        cv: Splits = 5,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        cache_size: float = 200,
        max_iter: int = -1,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.kernel = kernel
        self.combine = combine
        self.cv = cv
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.cache_size = cache_size
        self.max_iter = max_iter

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data | None = None,
        groups: Data | None = None,
    ) -> Self:
        """Fit and calibrate every setting, and combine them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            With ``kernel="precomputed"``, of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,)
            The classes.
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies ``C``, and weights the calibration and the stack. Rows of weight
            zero are left out.
        groups : array-like of shape (n_samples,), optional
            Rows that belong together, such as one subject's. No fold splits them.

        Returns
        -------
        self
        """
        if not (isinstance(self.combine, str) and self.combine in ("stack", "best")):
            raise ValueError(
                f"combine must be 'stack' or 'best'; got {self.combine!r}."
            )
        Cs, multiples = _check_grid(self.Cs, "Cs"), _check_grid(self.gammas, "gammas")
        kernels = _check_kernels(self.kernel)
        if kernels[0] not in KERNELS_WITH_GAMMA:
            multiples = [1.0]
        X = in_memory(X)
        rows = check_rows(X, kernels[0], self)
        data = self._read(rows, y, sample_weight, groups, self.class_weight)
        code = Code.one_vs_one(data.labels)
        rule = choose_rule("auto", code, "auto")
        folds = data.folds(self.cv, self.random_state, code.n_classifiers)
        grid = list(product(multiples, Cs)) * len(kernels)

        cost = training_cost(rows, len(grid) * (1 + len(folds)))
        with using(choose_backend(cost)):
            settings = list(
                self._fit_settings(data, code, rule, folds, kernels, Cs, multiples)
            )
        log_p = np.array([setting.log_p for setting in settings])
        out_of_fold = data.out_of_fold(np.empty((log_p.shape[1], 0)), folds)
        log_loss, accuracy = _out_of_fold_scores(out_of_fold, log_p)
        informed = len(np.unique(out_of_fold.y)) > 1
        # Without evidence, take the setting nearest to SVC's default.
        best = (log_loss if informed else np.abs(np.log(grid)).sum(axis=1)).argmin()
        weights = np.eye(len(grid))[best]
        if informed and self.combine == "stack" and len(grid) > 1:
            stacked = fit_stack(out_of_fold, log_p)
            weights = stacked if stacked.any() else weights

        members = [settings[number] for number in np.flatnonzero(weights)]
        machine = with_vectors(settings[best].machine, data.X)
        model = FittedModel(
            code=code,
            scorer=ensemble_of([member.machine for member in members], data.X, data.y),
            rule=rule,
            calibration=stack_calibrations(
                [member.calibration for member in members], weights[weights > 0]
            ),
            best=Member(scorer=machine, calibration=settings[best].calibration),
        )
        self._store(model, data.classes, X)
        self.class_weight_ = data.class_weight
        self.C_, self.gamma_ = grid[best][1], machine["gamma"]
        self.kernel_, self.n_iter_ = machine["kernel"], machine["n_iter"]
        self._grid: dict[str, list[Any]] = {"gamma": multiples, "C": Cs}
        if isinstance(self.kernel, list | tuple):
            self._grid = {"kernel": kernels} | self._grid
        self._results = {"log_loss": log_loss, "accuracy": accuracy, "weight": weights}
        return self

    @property
    def cv_results_(self) -> xr.Dataset:
        """Each setting's out-of-fold log loss and accuracy, and its weight."""
        import xarray as xr

        check_is_fitted(self)
        shape = [len(values) for values in self._grid.values()]
        tables = {
            name: (list(self._grid), values.reshape(shape).copy())
            for name, values in self._results.items()
        }
        coords = {
            name: self._grid[name]
            for name in ("kernel", "C", "gamma")
            if name in self._grid
        }
        return xr.Dataset(coords=coords).assign(tables).transpose(*coords)

    def couple(self, X: Data) -> xr.Dataset:
        """Return the probabilities, labelled, with the best setting's certificates.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        Dataset
            As :meth:`CoupledSVC.couple`. ``probability`` equals :meth:`predict_proba`.
            The other variables describe the coupling at ``C_`` and ``gamma_``.
        """
        X = in_memory(X)
        result = super().couple(X)
        stacked = result["probability"].copy(data=self.predict_proba(X))
        return result.assign(probability=stacked)

    def _fit_settings(
        self,
        data: TrainingSet,
        code: Code,
        rule: RuleLike,
        folds: list[Fold],
        kernels: list[KernelLike],
        Cs: list[float],
        multiples: list[float],
    ) -> Iterator[_Setting]:
        names = ("degree", "coef0", "tol", "cache_size", "max_iter")
        parameters = {name: getattr(self, name) for name in names}
        with progress(len(kernels) * len(Cs) * len(multiples), self.verbose) as advance:
            for kernel in kernels:
                own = parameters | {"kernel": kernel}
                for machine, out_of_fold in fit_grid(
                    own, data, folds, Cs, multiples, n_jobs=self.n_jobs, advance=advance
                ):
                    calibration, log_p = fit_calibration(
                        out_of_fold,
                        code,
                        rule,
                        "auto",
                        n_rows=len(data.rows),
                        n_jobs=self.n_jobs,
                    )
                    # A whole grid's vectors would take many times the data's memory.
                    yield _Setting({**machine, "vectors": None}, calibration, log_p())


def _check_kernels(kernel: KernelLike | Sequence[str]) -> list[KernelLike]:
    """Return the distinct kernels. One alone is left for the trainer to check."""
    if isinstance(kernel, str) or callable(kernel):
        return [kernel]
    if not (
        isinstance(kernel, list | tuple)
        and kernel
        and all(name in KERNELS_WITH_GAMMA for name in kernel)
    ):
        raise ValueError(
            "kernel must be a name, a function, or a tuple of some of "
            f"{KERNELS_WITH_GAMMA}; got {kernel!r}."
        )
    return list(dict.fromkeys(kernel))


def _check_grid(values: ArrayLike, name: str) -> list[float]:
    """Return the distinct values, ascending."""
    grid = np.asarray(values)
    if not (
        grid.ndim == 1
        and grid.size
        and grid.dtype.kind in "fiu"
        and (np.isfinite(grid) & (grid > 0)).all()
    ):
        hint = " They multiply a scale like gamma='scale'." if name == "gammas" else ""
        raise ValueError(
            f"{name} must be a sequence of positive, finite numbers, such as (1, 4); "
            f"got {values!r}.{hint}"
        )
    return np.unique(grid.astype(float)).tolist()


def _out_of_fold_scores(out_of_fold: OutOfFold, log_p: Floats) -> tuple[Floats, Floats]:
    """Return each setting's weighted log loss and accuracy; NaN without any rows."""
    if not len(out_of_fold.y):
        return np.full(len(log_p), np.nan), np.full(len(log_p), np.nan)
    share = out_of_fold.weight / out_of_fold.weight.sum()
    own = log_p[:, np.arange(len(share)), out_of_fold.y]
    return -own @ share, (log_p.argmax(axis=2) == out_of_fold.y) @ share
