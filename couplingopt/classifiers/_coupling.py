"""Probabilities from any binary estimator on any code."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, check_array, get_tags, indexable

from .._base.stored import public
from .._learning.calibration import choose_rule
from .._learning.training_set import check_square, read_training_set
from ._binary_models import (
    check_base_estimator,
    check_scores,
    fit_binary_models,
    score_binary_models,
    with_input_tags_of,
)
from ._calibrated import CalibratedCoupling


@public
class CouplingClassifier(MetaEstimatorMixin, CalibratedCoupling, BaseEstimator):
    """Multi-class probabilities from one binary model per row of a code.

    It stands in for ``OneVsOneClassifier``, ``OneVsRestClassifier`` and
    ``OutputCodeClassifier``. Each model's score becomes a probability through a
    sigmoid, these are coupled into one vector, and that vector is recalibrated. The
    calibration sees out-of-fold scores only; the final models see all the data.

    Parameters
    ----------
    estimator : estimator
        A binary classifier or pipeline with ``decision_function`` or
        ``predict_proba``.
    code : {"ovo", "ovr", "exhaustive", "dense", "sparse"} or Code, default="ovo"
        Which classes each model sets against which. A :class:`Code` has the classes
        as its labels, in any order, or 0 to K − 1 for the sorted classes.
    rule : str or AlphaDivergence, default="auto"
        Any rule of :func:`couple`, or ``"auto"`` for a convex one that suits the
        code. On a code where a named divergence could give a class probability
        zero, it gets a small pseudocount. ``rule_`` is what was used.
    calibration : {"auto", "sigmoid", "temperature", "joint", None}, default="auto"
        ``"sigmoid"`` is Platt's sigmoids alone. ``"temperature"`` adds one
        temperature after coupling, and ``"joint"`` then trains both through the
        coupling. From three classes on, ``"auto"`` adds a temperature, an intercept
        per class and a blend with soft votes; its recipe may improve between
        releases. ``None`` couples the estimator's own ``predict_proba``, without
        folds.
    cv : int, splitter or list of (train, test), default=5
        The calibration's folds. An integer gives shuffled, stratified folds that
        keep each of ``groups`` whole.
    class_weight : dict or "balanced", optional
        Multiplies ``sample_weight``, so it moves the probabilities too.
    n_jobs : int, optional
        Models fitted, or blocks of rows predicted, at a time. -1 uses all cores.
    random_state : int or RandomState, optional
        Seeds the folds, a random code, and any ``random_state`` that ``estimator``
        leaves unset. The folds are repeatable even without it.
    verbose : int, default=0
        Show a progress bar while fitting.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    code_ : Code
        Its labels are ``classes_``, less any class whose weight is zero.
    rule_ : str or AlphaDivergence
    estimators_ : list
        One per row of ``code_``, trained with 1 for the +1 side and 0 for the −1 side.
    sigmoid_slope_, sigmoid_intercept_ : ndarray of shape (n_classifiers,)
        A score f gives the probability 1/(1 + exp(−slope·f − intercept)). Slopes
        are positive.
    temperature_ : float
        What the coupled log probabilities are divided by.
    class_weight_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    See Also
    --------
    CoupledSVC : The same for one-vs-one SVMs, and much faster.

    Examples
    --------
    >>> import couplingopt as co
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import LinearSVC
    >>> X, y = load_iris(return_X_y=True)
    >>> model = co.CouplingClassifier(LinearSVC(), code="ovr").fit(X, y)
    >>> model.code_.names
    ('0/rest', '1/rest', '2/rest')
    >>> model.predict_proba(X[:1]).round(1)
    array([[1., 0., 0.]])
    """

    # With metadata routing on, both are wanted unless the user says otherwise.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    def __init__(
        self,
        estimator: Any,
        *,
        code: Any = "ovo",
        rule: Any = "auto",
        calibration: str | None = "auto",
        cv: Any = 5,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.code = code
        self.rule = rule
        self.calibration = calibration
        self.cv = cv
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit the binary models and their calibration.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that ``estimator`` takes; a DataFrame reaches it as one.
        y : array-like of shape (n_samples,)
            The classes.
        sample_weight : array-like of shape (n_samples,), optional
            Weights for the models and the calibration. Rows of weight zero are left
            out of both.
        groups : array-like of shape (n_samples,), optional
            Rows that belong together, such as one subject's. No fold splits them.

        Returns
        -------
        self
        """
        own_probabilities = self.calibration is None
        check_base_estimator(self.estimator, own_probabilities=own_probabilities)
        (X,) = indexable(X)
        data = read_training_set(X, y, sample_weight, groups, self.class_weight)
        if get_tags(self.estimator).input_tags.pairwise:
            check_square(check_array(X, accept_sparse=True, ensure_all_finite=False))
        code = data.code(self.code, self.random_state)
        rule = choose_rule(self.rule, code, self.calibration)
        folds = []
        if not own_probabilities:
            folds = data.folds(self.cv, self.random_state, code.n_classifiers)
        models = fit_binary_models(
            self.estimator,
            code.matrix,
            data,
            folds,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
            verbose=self.verbose,
        )
        check_scores(models.estimators[0], own_probabilities=own_probabilities)
        self._calibrate(data, code, rule, models.held_out)
        self._record_features(X)
        self.estimators_ = models.estimators
        self._kernel_columns = models.columns
        self._own_probabilities = own_probabilities
        return self

    def _scores(self, X: Any) -> np.ndarray:
        return score_binary_models(
            self.estimators_,
            self._kernel_columns,
            X,
            own_probabilities=self._own_probabilities,
        )

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags_of(self.estimator, super().__sklearn_tags__())
