"""``CoupledSVC``, and the fit and the attributes that ``SVC`` shares with it."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .._base.arrays import Floats
from .._base.containers import Data, in_memory
from .._base.stored import public
from .._calibration.calibration import fit_calibration
from .._calibration.fitted_model import Calibration, FittedModel, temperature_of
from .._calibration.folds import Seed, Splits, count_needed, one_may_do
from .._calibration.out_of_fold import OutOfFold
from .._calibration.rule_choice import choose_rule
from .._calibration.training_set import ClassWeight, TrainingSet
from .._codes.code import Code
from .._coupling.solving import coupling_cost
from .._declared.stated import RuleLike
from .._jit.backend import choose_backend, using
from .._svm.fitting import SVC_PARAMETERS, fit_pairwise_svm, training_cost
from .._svm.kernels import KernelInput, KernelLike, check_rows
from .._svm.scoring import Machine, linear_coef
from ._predictions import CoupledPredictions, ModelField, Predictions, fitted_model


class KernelTags(Predictions):
    """Makes an SVM's tags accept the inputs that its kernel does."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


@public
class CoupledSVC(KernelTags, CoupledPredictions, BaseEstimator):
    """A support vector classifier with calibrated, exactly coupled probabilities.

    It trains the one-vs-one machines of scikit-learn's ``SVC``, and their out-of-fold
    scores calibrate the probabilities. The probabilities then decide: ``predict`` is
    always the most probable class.

    Parameters
    ----------
    C, kernel, degree, gamma, coef0, shrinking, tol, cache_size, verbose, max_iter
        As in :class:`sklearn.svm.SVC`. The pairs and the folds share kernel values,
        within ``cache_size``. The kernel may also be ``"laplacian"``, whose
        ``gamma="scale"`` is that of :class:`CoupledSVCCV`. ``verbose`` shows a
        progress bar, with the time left.
    class_weight : dict or "balanced", optional
        Multiplies ``C`` as in ``SVC``, and weights the calibration, so it moves the
        probabilities too.
    rule : str or AlphaDivergence, default="auto"
        Any one-vs-one rule of :func:`couple`. ``"auto"`` is ``"quadratic"``, the
        one that LIBSVM approximates.
    calibration : {"auto", "sigmoid", "temperature", "joint"}, default="auto"
        ``"sigmoid"`` is LIBSVM's recipe, Platt's sigmoids alone. ``"temperature"``
        adds one temperature after coupling, and ``"joint"`` then trains both
        through the coupling. From three classes on, ``"auto"`` adds a temperature,
        an intercept per class and a blend with soft votes; its recipe may improve
        between releases.
    cv : int, splitter or list of (train, test), default=5
        The calibration's folds. An integer gives shuffled, stratified folds that
        keep each of ``groups``, and the copies of a row, together. On many rows, only
        as many of those are trained as the calibration needs.
    n_jobs : int, optional
        Threads for fitting and predicting. -1 uses all cores.
    random_state : int or RandomState, optional
        Seeds the folds, which are repeatable even without it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    code_ : Code
        One-vs-one on ``classes_``, less any class whose weight is zero.
    rule_ : str or AlphaDivergence
    sigmoid_slope_, sigmoid_intercept_ : ndarray of shape (n_pairs,)
        A pairwise score f gives the probability 1/(1 + exp(−slope·f − intercept)).
        Slopes are positive.
    temperature_ : float
        What the coupled log probabilities are divided by.
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in ``SVC``, for the labels of ``code_``. With two classes they keep its
        sign, which is opposite to :meth:`pairwise_decision_function`'s.
    class_weight_, fit_status_, n_iter_, shape_fit_, n_features_in_, feature_names_in_
        As in ``SVC``.

    See Also
    --------
    SVC : Keeps scikit-learn's labels and scores, and changes only the probabilities.
    CoupledSVCCV : Also tunes ``C`` and ``gamma``.
    CouplingClassifier : The same for any binary estimator and any code.

    Examples
    --------
    >>> import couplingopt as co
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = co.CoupledSVC(C=10).fit(X, y)
    >>> model.predict_proba(X[[0, 100]]).round(1)
    array([[1., 0., 0.],
           [0., 0., 1.]])
    """

    sigmoid_slope_ = ModelField("calibration", "slope")
    sigmoid_intercept_ = ModelField("calibration", "intercept")

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: int = False,
        max_iter: int = -1,
        rule: RuleLike = "auto",
        calibration: str = "auto",
        cv: Splits = 5,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.rule = rule
        self.calibration = calibration
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data | None = None,
        groups: Data | None = None,
    ) -> Self:
        """Fit the machines and their calibration.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            With ``kernel="precomputed"``, of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,)
            The classes.
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies ``C``, and weights the calibration. Rows of weight zero are
            left out of both.
        groups : array-like of shape (n_samples,), optional
            Rows that belong together, such as one subject's. No fold splits them.

        Returns
        -------
        self
        """
        X = in_memory(X)
        rows = check_rows(X, self.kernel, self)
        data = self._read(rows, y, sample_weight, groups, self.class_weight)
        parameters = {name: getattr(self, name) for name in SVC_PARAMETERS}
        self._store(fit_svm_model(self, data, parameters), data.classes, X)
        set_svm_attributes(self, data)
        self.class_weight_ = data.class_weight
        return self

    @property
    def n_support_(self) -> np.ndarray:
        """The number of support vectors of each label."""
        return fitted_model(self)["scorer"]["n_support"]

    @property
    def coef_(self) -> KernelInput:
        """Each pair's feature weights, if the kernel is linear."""
        machine = fitted_model(self)["scorer"]
        if machine["kernel"] != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = _signed_as_in_svc(linear_coef(machine), machine).copy()
        # Writing to it could not change the model.
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef


def fit_svm_model(
    svm: BaseEstimator,
    data: TrainingSet,
    parameters: dict[str, Any],
    *,
    calibrate: bool = True,
    drop_in: bool = False,
) -> FittedModel:
    """Train one-vs-one SVMs on checked rows, and calibrate them as ``svm`` asks.

    A ``drop_in`` gets the optimum that scikit-learn finds, and its calibration counts
    every row once.
    """
    code = Code.one_vs_one(data.labels)
    folds, cost = [], 0.0
    if calibrate:
        if svm.calibration is None:
            raise ValueError(
                "An SVM has no probabilities of its own, so calibration cannot be "
                "None. Use 'auto', or 'sigmoid' for LIBSVM's recipe."
            )
        rule = choose_rule(svm.rule, code, svm.calibration)
        folds = data.folds(svm.cv, svm.random_state, code.n_classifiers)
        cost = coupling_cost(rule, code, len(data.rows))
    train = partial(
        fit_pairwise_svm, parameters, data, n_jobs=svm.n_jobs, same_optimum=drop_in
    )

    def learn(scored: OutOfFold) -> tuple[Calibration, Callable[[], Floats]]:
        scored = scored.unweighted() if drop_in else scored
        return fit_calibration(
            scored,
            code,
            rule,
            svm.calibration,
            n_rows=len(data.rows),
            n_jobs=svm.n_jobs,
        )

    with using(choose_backend(cost + training_cost(data.X, 1 + len(folds)))):
        begins_with_one = one_may_do(folds, svm.cv, data.y, data.groups)
        machine, first = train(folds[:1] if begins_with_one else folds)
        if not calibrate:
            return FittedModel(code=code, scorer=machine)
        calibration, log_p = learn(first)
        if begins_with_one:
            folds = folds[: count_needed(len(folds), log_p(), first.y, first.weight)]
            if len(folds) > 1:
                scores = np.r_[first.scores, train(folds[1:], final=machine)[1].scores]
                calibration, _ = learn(data.out_of_fold(scores, folds))
    return FittedModel(code=code, scorer=machine, rule=rule, calibration=calibration)


def set_svm_attributes(svm: BaseEstimator, data: TrainingSet) -> None:
    """Show the stored model under the names of scikit-learn's ``SVC``."""
    model = fitted_model(svm)
    machine = model["scorer"]
    svm.shape_fit_ = getattr(data.X, "shape", (len(data.y),))
    svm.support_ = machine["support"]
    svm.support_vectors_ = (
        np.empty((0, 0)) if callable(machine["kernel"]) else machine["vectors"]
    )
    svm.dual_coef_ = _signed_as_in_svc(machine["dual_coef"], machine)
    if sparse.issparse(svm.support_vectors_):
        svm.dual_coef_ = type(svm.support_vectors_)(svm.dual_coef_)
    svm.intercept_ = _signed_as_in_svc(machine["intercept"], machine)
    svm.n_iter_, svm.fit_status_ = machine["n_iter"], machine["fit_status"]
    vars(svm).pop("temperature_", None)  # an earlier fit may have been calibrated
    if "calibration" in model:
        svm.temperature_ = temperature_of(model["calibration"])


def _signed_as_in_svc(values: KernelInput, machine: Machine) -> KernelInput:
    """With two labels, scikit-learn's attributes favour the second."""
    return -values if len(machine["n_support"]) == 2 else values
