"""The successor to ``SVC(probability=True)``."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base.stored import public
from .._codes.code import Code
from .._learning.calibration import choose_rule
from .._learning.training_set import check_square, read_training_set
from .._svm.machine import SVC_PARAMETERS, check_rows, fit_pairwise_svm, pairwise_scores
from ._calibrated import CalibratedCoupling


@public
class CoupledSVC(CalibratedCoupling, BaseEstimator):
    """A support vector classifier with calibrated, exactly coupled probabilities.

    It stands in for ``SVC(probability=True)``. scikit-learn's LIBSVM trains the same
    one-vs-one machines; their out-of-fold scores calibrate the probabilities.
    ``predict`` is always the most probable class.

    Parameters
    ----------
    C, kernel, degree, gamma, coef0, shrinking, tol, cache_size, verbose, max_iter
        As in :class:`sklearn.svm.SVC`. The folds share one kernel matrix where that
        is faster and it fits in ``cache_size``.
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
        keep each of ``groups`` whole.
    n_jobs : int, optional
        Folds fitted, or blocks of rows predicted, at a time. -1 uses all cores.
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

    # With metadata routing on, both are wanted unless the user says otherwise.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: int = False,
        max_iter: int = -1,
        rule: Any = "auto",
        calibration: str = "auto",
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = None,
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
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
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
        if self.calibration is None:
            raise ValueError(
                "An SVM has no probabilities of its own, so calibration cannot be "
                "None. Use 'auto', or 'sigmoid' for LIBSVM's recipe."
            )
        checked = check_rows(X, self.kernel, self)
        data = read_training_set(checked, y, sample_weight, groups, self.class_weight)
        if self.kernel == "precomputed":
            check_square(checked)
        code = Code.one_vs_one(data.labels)
        rule = choose_rule(self.rule, code, self.calibration)
        machine, held_out = fit_pairwise_svm(
            {name: getattr(self, name) for name in SVC_PARAMETERS},
            data,
            data.folds(self.cv, self.random_state, code.n_classifiers),
            n_jobs=self.n_jobs,
        )
        self._calibrate(data, code, rule, held_out)
        self._record_features(X)
        self._machine = machine

        self.support_ = machine["support"]
        self.support_vectors_ = (
            np.empty((0, 0)) if callable(self.kernel) else machine["vectors"]
        )
        self.n_support_ = machine["n_support"]
        self.dual_coef_ = self._as_in_svc(machine["dual_coef"])
        if sparse.issparse(self.support_vectors_):
            self.dual_coef_ = type(self.support_vectors_)(self.dual_coef_)
        self.intercept_ = self._as_in_svc(machine["intercept"])
        self.n_iter_ = machine["n_iter"]
        self.fit_status_ = machine["fit_status"]
        self.shape_fit_ = getattr(checked, "shape", (len(data.y),))
        return self

    @property
    def coef_(self) -> Any:
        """Each pair's feature weights, if the kernel is linear."""
        check_is_fitted(self)
        if "coef" not in self._machine:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._as_in_svc(self._machine["coef"]).copy()

    def _as_in_svc(self, values: Any) -> Any:
        return -values if self.code_.n_labels == 2 else values

    def _scores(self, X: Any) -> np.ndarray:
        checked = check_rows(X, self._machine["kernel"], self)
        return pairwise_scores(self._machine, checked)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
