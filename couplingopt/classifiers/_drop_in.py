"""``SVC`` and ``NuSVC``: scikit-learn's classes, with other probabilities.

``probability`` is never passed on to scikit-learn, which drops it in 1.11.
"""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn import svm
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .. import restore_subclass
from .._base.arrays import Floats, Mask
from .._base.containers import Data, in_memory
from .._base.stored import State, public
from .._calibration.folds import Seed, Splits
from .._calibration.training_set import ClassWeight, TrainingSet, check_sample_weight
from .._declared.stated import RuleLike
from .._svm.fitting import SVC_PARAMETERS
from .._svm.kernels import KernelLike, check_rows, resolve_gamma
from ._libsvm_state import from_libsvm_state
from ._predictions import ModelField, fitted_model
from ._svc import CoupledSVC, KernelTags, fit_svm_model, set_svm_attributes

# Below every class that takes part, whose one-vs-rest score exceeds −1/3.
ABSENT_SCORE = -1.0


def _wants_probability(model: "DropIn") -> bool:
    # From 1.9, scikit-learn's get_params() gives this word for its own default.
    return model.probability != "deprecated" and bool(model.probability)


def _offers_probability(model: "DropIn") -> bool:
    if not _wants_probability(model):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class DropIn(KernelTags):
    """The methods of ``SVC`` and ``NuSVC``, in which the machines' votes decide."""

    kernel: KernelLike
    probability: bool | str
    class_weight: ClassWeight
    decision_function_shape: str
    break_ties: bool
    # The arguments that shape the machines and their votes.
    _machine_parameters: ClassVar[tuple[str, ...]]

    # The rest of CoupledSVC, whose probabilities are offered only on request.
    rule_ = CoupledSVC.rule_
    sigmoid_slope_ = CoupledSVC.sigmoid_slope_
    sigmoid_intercept_ = CoupledSVC.sigmoid_intercept_
    n_support_ = CoupledSVC.n_support_
    coef_ = CoupledSVC.coef_
    predict_proba = available_if(_offers_probability)(CoupledSVC.predict_proba)
    predict_log_proba = available_if(_offers_probability)(CoupledSVC.predict_log_proba)
    predict_binary = available_if(_offers_probability)(CoupledSVC.predict_binary)
    couple = available_if(_offers_probability)(CoupledSVC.couple)
    # Scripts read this, as scikit-learn shows what "scale" came to nowhere else.
    _gamma = ModelField("scorer", "gamma")

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data | None = None,
        groups: Data | None = None,
    ) -> Self:
        """Fit the machines and, with ``probability=True``, their calibration.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            With ``kernel="precomputed"``, of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,)
            The classes.
        sample_weight : array-like of shape (n_samples,), optional
            Shapes the machines as in scikit-learn. The calibration counts every
            row once, and leaves out those whose weight is not above zero.
        groups : array-like of shape (n_samples,), optional
            Rows that belong together, such as one subject's. No fold splits them.

        Returns
        -------
        self
        """
        asked = self.probability
        if not (isinstance(asked, bool | np.bool_) or asked == "deprecated"):
            raise ValueError(f"probability must be True or False, not {asked!r}.")
        X = in_memory(X)
        data, class_weight = self._read_as_svc(X, y, sample_weight, groups)
        parameters = {name: getattr(self, name) for name in self._machine_parameters}
        has_gamma = self.kernel in ("rbf", "poly", "sigmoid")
        if has_gamma and parameters["gamma"] == "scale" and (data.y < 0).any():
            # scikit-learn's scale counts the rows without weight too.
            parameters["gamma"] = resolve_gamma("scale", data.X)
        calibrate = _wants_probability(self)
        model = fit_svm_model(self, data, parameters, calibrate=calibrate, drop_in=True)
        self._store(model, data.classes, X)
        set_svm_attributes(self, data)
        self.class_weight_ = class_weight
        return self

    def predict(self, X: Data) -> np.ndarray:
        """Return the class that wins most pairs, as scikit-learn does.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            It can differ from the argmax of :meth:`predict_proba`.
        """
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError(
                "break_ties must be False when decision_function_shape is 'ovo'"
            )

        def winners(scores: Floats) -> list[np.ndarray]:
            if self.break_ties and len(self.classes_) > 2:
                return [self._one_vs_rest(scores).argmax(axis=1)]
            return [self._widen(self._votes(scores > 0), ABSENT_SCORE).argmax(axis=1)]

        (best,) = self._map_scores(fitted_model(self), X, winners)
        return self.classes_[best]

    def decision_function(self, X: Data) -> Floats:
        """Return the machines' scores, as scikit-learn does.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), (n_samples, n_pairs) or (n_samples,)
            By ``decision_function_shape``. With two classes, one score that favours
            ``classes_[1]``.
        """

        def shaped(scores: Floats) -> list[np.ndarray]:
            if len(self.classes_) == 2:
                return [-scores[:, 0]]
            by_pair = self.decision_function_shape == "ovo"
            return [scores if by_pair else self._one_vs_rest(scores)]

        (scores,) = self._map_scores(fitted_model(self), X, shaped)
        return scores

    @property
    def probA_(self) -> Floats:
        """LIBSVM's name for ``-sigmoid_slope_``; empty without probabilities."""
        check_is_fitted(self)
        return -getattr(self, "sigmoid_slope_", np.empty(0))

    @property
    def probB_(self) -> Floats:
        """LIBSVM's name for ``-sigmoid_intercept_``; empty without probabilities."""
        check_is_fitted(self)
        return -getattr(self, "sigmoid_intercept_", np.empty(0))

    def _read_as_svc(
        self, X: Data, y: Data, sample_weight: Data | None, groups: Data | None
    ) -> tuple[TrainingSet, Floats]:
        """Return the training set, and ``class_weight_``, by scikit-learn's rules."""
        rows = check_rows(X, self.kernel, self)
        data = self._read(rows, y, None, groups, None)
        if self.class_weight is None and sample_weight is None:
            return data, data.class_weight
        if sample_weight is not None:  # LIBSVM drops a row of negative weight
            sample_weight = np.maximum(np.asarray(sample_weight, dtype=float), 0)
        weight = check_sample_weight(sample_weight, len(data.y))
        factors = compute_class_weight(
            self.class_weight, classes=data.classes, y=data.targets
        )
        by_class = None  # a class weight multiplies C, so without one it has no effect
        if "C" in self._machine_parameters:
            by_class = dict(zip(data.classes.tolist(), factors.tolist(), strict=True))
        elif np.ptp(data.y[weight > 0]) == 0:
            raise ValueError(
                "specified nu is infeasible, as all samples with positive weights "
                "belong to the same class. Give a second class some weight."
            )
        return self._read(rows, data.targets, weight, groups, by_class), factors

    def _one_vs_rest(self, scores: Floats) -> Floats:
        """Return each class's votes, with its summed scores squeezed in for ties."""
        total = (self.code_._structure.signs_by_label @ scores.T).T
        ranks = self._votes(scores >= 0) + total / (3 * (np.abs(total) + 1))
        return self._widen(np.ascontiguousarray(ranks), ABSENT_SCORE)

    def _votes(self, first_wins: Mask) -> Floats:
        """Count each label's wins (n, K). Label k comes second in k of the pairs."""
        signs = self.code_._structure.signs_by_label
        return (signs @ first_wins.T).T + np.arange(signs.shape[0], dtype=float)

    # Under patch_sklearn, one subclass can have our base in one process and
    # scikit-learn's in the next. Its pickles must be right, or refused, in both.
    def __reduce__(self) -> tuple[Any, ...]:
        return restore_subclass, (type(self),), self.__getstate__()

    def __setstate__(self, state: State) -> None:
        super().__setstate__(from_libsvm_state(state))


@public
class SVC(DropIn, svm.SVC):
    """scikit-learn's ``SVC``, with calibrated, exactly coupled probabilities.

    Change the import, and only the probabilities differ. The labels, the scores and
    the fitted attributes are scikit-learn's, to within ``tol``.

    Parameters
    ----------
    C, kernel, degree, gamma, coef0, shrinking, tol, cache_size, verbose, max_iter
        As in :class:`sklearn.svm.SVC`, but ``verbose`` shows a progress bar.
    decision_function_shape, break_ties
        As in :class:`sklearn.svm.SVC`.
    probability : bool, default=False
        Calibrate on out-of-fold scores, and offer :meth:`predict_proba`,
        :meth:`predict_log_proba`, :meth:`predict_binary` and :meth:`couple`.
    class_weight : dict or "balanced", optional
        Multiplies ``C``. It shapes the machines only, so the probabilities keep the
        classes' rates in the data.
    random_state : int or RandomState, optional
        Seeds the folds, which are repeatable even without it.
    rule, calibration, cv, n_jobs
        As in :class:`CoupledSVC`.

    Attributes
    ----------
    classes_, class_weight_, n_features_in_, feature_names_in_, shape_fit_
        As in scikit-learn.
    support_, support_vectors_, dual_coef_, intercept_, fit_status_, n_iter_
        As in scikit-learn. ``support_`` indexes ``X`` even where some rows have no
        weight.
    code_ : Code
        One-vs-one on ``classes_``, less any class whose weight is zero.
    rule_, sigmoid_slope_, sigmoid_intercept_, temperature_
        With ``probability=True``, as in :class:`CoupledSVC`.

    See Also
    --------
    CoupledSVC : Predicts the most probable class, and lets weights move probabilities.

    Examples
    --------
    >>> from couplingopt import SVC
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = SVC(C=10, probability=True).fit(X, y)
    >>> model.predict_proba(X[[0, 100]]).round(1)
    array([[1., 0., 0.],
           [0., 0., 1.]])
    """

    _machine_parameters = (*SVC_PARAMETERS, "decision_function_shape", "break_ties")

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        rule: RuleLike = "auto",
        calibration: str = "auto",
        cv: Splits = 5,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            C=C,
            kernel=kernel,
            degree=degree,
            gamma=gamma,
            coef0=coef0,
            shrinking=shrinking,
            tol=tol,
            cache_size=cache_size,
            class_weight=class_weight,
            verbose=verbose,
            max_iter=max_iter,
            decision_function_shape=decision_function_shape,
            break_ties=break_ties,
            random_state=random_state,
        )
        self.probability = probability
        self.rule = rule
        self.calibration = calibration
        self.cv = cv
        self.n_jobs = n_jobs


@public
class NuSVC(DropIn, svm.NuSVC):
    """scikit-learn's ``NuSVC``, with calibrated, exactly coupled probabilities.

    It is to :class:`sklearn.svm.NuSVC` what :class:`SVC` is to scikit-learn's
    ``SVC``, and has the same methods and attributes.

    Parameters
    ----------
    nu : float, default=0.5
        An upper bound on the share of margin errors, and a lower bound on the share
        of support vectors.
    class_weight : dict or "balanced", optional
        As in scikit-learn, it sets ``class_weight_`` and leaves the machines alone.
    kernel, degree, gamma, coef0, shrinking, probability, tol, cache_size, verbose
        As in :class:`SVC`.
    max_iter, decision_function_shape, break_ties, random_state
        As in :class:`SVC`.
    rule, calibration, cv, n_jobs
        As in :class:`CoupledSVC`.

    Examples
    --------
    >>> from couplingopt import NuSVC
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> NuSVC(nu=0.2, probability=True).fit(X, y).predict_proba(X[:1]).round(1)
    array([[1., 0., 0.]])
    """

    _machine_parameters = tuple(
        "nu" if n == "C" else n for n in SVC._machine_parameters
    )

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        rule: RuleLike = "auto",
        calibration: str = "auto",
        cv: Splits = 5,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            nu=nu,
            kernel=kernel,
            degree=degree,
            gamma=gamma,
            coef0=coef0,
            shrinking=shrinking,
            tol=tol,
            cache_size=cache_size,
            class_weight=class_weight,
            verbose=verbose,
            max_iter=max_iter,
            decision_function_shape=decision_function_shape,
            break_ties=break_ties,
            random_state=random_state,
        )
        self.probability = probability
        self.rule = rule
        self.calibration = calibration
        self.cv = cv
        self.n_jobs = n_jobs


REPLACEMENTS: dict[type, type[SVC | NuSVC]] = {svm.SVC: SVC, svm.NuSVC: NuSVC}
