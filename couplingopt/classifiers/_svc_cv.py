"""The support vector classifier that tunes itself."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, product
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base.arrays import Floats
from .._base.containers import Data, count_rows, in_memory, take
from .._base.runner import for_each_block
from .._base.stored import public
from .._calibration.blend_fit import fit_stack
from .._calibration.calibration import (
    Calibrated,
    fit_calibration_out_of_fold,
)
from .._calibration.folds import Fold, Seed, Splits
from .._calibration.out_of_fold import OutOfFold
from .._calibration.rule_choice import choose_rule
from .._calibration.stacking import merge, stacked_log_probability
from .._calibration.training_set import TrainingSet, check_square, read_training_set
from .._codes.code import Code
from .._coupling.arrays import direct_probability
from .._jit.backend import choose_backend, using
from .._svm.ensemble import KERNELS_WITH_GAMMA, ensemble_scores, join
from .._svm.fitting import fit_grid, training_cost
from .._svm.kernels import check_rows
from .._svm.scoring import Machine, pairwise_scores, scoring_cost, with_vectors
from ._blocks import BlockPredictions
from ._predictions import CoupledPredictions

if TYPE_CHECKING:
    import xarray as xr

_Kernel: TypeAlias = str | Callable[[Data, Data], Data]

_BLOCK_LOGITS = 2**18


class _Setting(NamedTuple):
    """One C and gamma, fitted. ``log_p`` is on the held-out rows."""

    machine: Machine
    calibrated: Calibrated
    log_p: Floats


@public
class CoupledSVCCV(CoupledPredictions, BaseEstimator):
    """A :class:`CoupledSVC` that tunes ``C`` and ``gamma``, and stacks the grid.

    Every setting s is trained and calibrated on the same folds, and gives the
    probabilities p_s. The stack is softmax(Σ_s w_s·log p_s), where the weights w ≥ 0
    minimise the summed out-of-fold log loss plus 5‖w‖².

    Parameters
    ----------
    Cs : sequence of float, default=(1, 10, 100, 1000)
        The values of ``C`` to try.
    gammas : sequence of float, default=(1/16, 1/4, 1, 4)
        The values of ``gamma`` to try, as multiples of ``gamma="scale"``. A kernel
        that has no gamma is tried once for each ``C``.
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
        Show a progress bar over the settings.
    degree, coef0, tol, cache_size, max_iter
        As in ``SVC``.

    Attributes
    ----------
    C_, gamma_ : float
        The setting with the least out-of-fold log loss. ``gamma_`` is absolute, ready
        for ``SVC``. :meth:`pairwise_decision_function` and :meth:`predict_binary`
        describe this setting.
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
        kernel: _Kernel | Sequence[str] = "rbf",
        combine: str = "stack",
        cv: Splits = 5,
        class_weight: dict[object, float] | Literal["balanced"] | None = None,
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
        data = read_training_set(rows, y, sample_weight, groups, self.class_weight)
        if kernels == ["precomputed"]:
            check_square(rows)
        code = Code.one_vs_one(data.labels)
        folds = data.folds(self.cv, self.random_state, code.n_classifiers)
        grid = list(product(multiples, Cs)) * len(kernels)

        seconds = training_cost(rows, len(grid) * (1 + len(folds)))
        with using(choose_backend(seconds)):
            settings = list(
                self._fit_settings(data, code, folds, kernels, Cs, multiples)
            )
        log_p = np.array([setting.log_p for setting in settings])
        held_out = data.out_of_fold(np.empty((log_p.shape[1], 0)), folds)
        log_loss, accuracy = _out_of_fold_scores(held_out, log_p)
        informed = len(np.unique(held_out.y)) > 1
        # Without evidence, take the setting nearest to SVC's default.
        best = (log_loss if informed else np.abs(np.log(grid)).sum(axis=1)).argmin()
        weights = np.eye(len(grid))[best]
        if informed and self.combine == "stack" and len(grid) > 1:
            stacked = fit_stack(held_out, log_p)
            weights = stacked if stacked.any() else weights

        self.classes_, self.class_weight_ = data.classes, data.class_weight
        self.code_, self.rule_ = code, choose_rule("auto", code, "auto")
        self._record_features(X)
        self._keep(data, settings, weights, settings[best])
        self.C_, self.gamma_ = grid[best][1], self._machine["gamma"]
        self.kernel_, self.n_iter_ = self._machine["kernel"], self._machine["n_iter"]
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
        folds: list[Fold],
        kernels: list[_Kernel],
        Cs: list[float],
        multiples: list[float],
    ) -> Iterator[_Setting]:
        names = ("degree", "coef0", "tol", "cache_size", "max_iter")
        parameters = {name: getattr(self, name) for name in names}
        fits: Iterator[tuple[Machine, OutOfFold]] = chain.from_iterable(
            fit_grid(
                parameters | {"kernel": kernel},
                data,
                folds,
                Cs,
                multiples,
                n_jobs=self.n_jobs,
            )
            for kernel in kernels
        )
        if self.verbose:
            from tqdm.auto import tqdm

            total = len(kernels) * len(Cs) * len(multiples)
            fits = iter(tqdm(fits, total=total, desc="Fitting", unit="setting"))
        rule = choose_rule("auto", code, "auto")
        for machine, held_out in fits:
            calibrated, log_p = fit_calibration_out_of_fold(
                held_out, code, rule, "auto", n_rows=len(data.rows), n_jobs=self.n_jobs
            )
            # The vectors of a whole grid would take many times the data's memory.
            yield _Setting({**machine, "vectors": None}, calibrated, log_p)

    def _keep(
        self,
        data: TrainingSet,
        settings: list[_Setting],
        weights: Floats,
        best: _Setting,
    ) -> None:
        """Store the settings of some weight, and the best one by itself."""
        members = [settings[number] for number in np.flatnonzero(weights)]
        self._ensemble = join([member.machine for member in members], data.X, data.y)
        self._weights = weights[weights > 0]
        self._slopes = np.array([member.calibrated.slope for member in members])
        self._intercepts = np.array([member.calibrated.intercept for member in members])
        self._calibrations = [member.calibrated.calibration for member in members]
        self._stack = merge(self._calibrations, self._weights)
        self._machine = with_vectors(best.machine, data.X)
        self._slope, self._intercept, self._calibration = best.calibrated

    def _scores(self, X: Data) -> Floats:
        checked = check_rows(X, self._machine["kernel"], self)
        return pairwise_scores(self._machine, checked)

    def _logits(self, X: Data) -> Floats:
        return self._scores(X) * self._slope + self._intercept

    # The stack takes the place of the one coupling that CoupledPredictions would make.
    _predict = BlockPredictions._predict

    def _log_probability(self, X: Data) -> Floats:
        rows = check_rows(X, self._ensemble["kernel"], self)
        log_p = np.empty((count_rows(rows), self.code_.n_labels))

        def fill(start: int, stop: int) -> None:
            logits = ensemble_scores(self._ensemble, take(rows, slice(start, stop)))
            logits *= self._slopes
            logits += self._intercepts
            logits = logits.reshape(-1, self.code_.n_classifiers)
            coupled = direct_probability(logits, self.code_, self.rule_)
            if coupled is None:
                coupled = self._solve(logits).probability
            log_p[start:stop] = stacked_log_probability(
                self._stack, coupled, logits, self.code_
            )

        for_each_block(fill, len(log_p), max(8, _BLOCK_LOGITS // self._slopes.size))
        return log_p

    # Only compiled code lets a stack keep up with one SVC, and its fit has loaded that.
    _keeps_kernels = True

    def _scoring_seconds(self, n_rows: int) -> float:
        return scoring_cost(self._ensemble, n_rows)

    def _coupling_seconds(self, n_rows: int) -> float:
        n_rows *= len(self._weights)
        return super()._coupling_seconds(n_rows) + self._scoring_seconds(n_rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


def _check_kernels(kernel: _Kernel | Sequence[str]) -> list[_Kernel]:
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
        hint = " They multiply gamma='scale'." if name == "gammas" else ""
        raise ValueError(
            f"{name} must be a sequence of positive, finite numbers, such as (1, 4); "
            f"got {values!r}.{hint}"
        )
    return np.unique(grid.astype(float)).tolist()


def _out_of_fold_scores(held_out: OutOfFold, log_p: Floats) -> tuple[Floats, Floats]:
    """Return each setting's weighted log loss and accuracy; NaN without any rows."""
    if not len(held_out.y):
        return np.full(len(log_p), np.nan), np.full(len(log_p), np.nan)
    share = held_out.weight / held_out.weight.sum()
    own = log_p[:, np.arange(len(share)), held_out.y]
    return -own @ share, (log_p.argmax(axis=2) == held_out.y) @ share
