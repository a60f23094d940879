"""The support vector classifier whose probabilities decide."""

from collections.abc import Callable
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from .._base.containers import Data, in_memory
from .._base.stored import public
from .._calibration.folds import Splits
from .._calibration.training_set import ClassWeight, read_training_set
from .._declared.stated import RuleLike
from .._svm.fitting import SVC_PARAMETERS
from .._svm.kernels import KernelInput, check_rows
from ._support_vectors import SupportVectorCoupling


@public
class CoupledSVC(SupportVectorCoupling, BaseEstimator):
    """A support vector classifier with calibrated, exactly coupled probabilities.

    It trains the one-vs-one machines of scikit-learn's ``SVC``, and their out-of-fold
    scores calibrate the probabilities. The probabilities then decide: ``predict`` is
    always the most probable class.

    Parameters
    ----------
    C, kernel, degree, gamma, coef0, shrinking, tol, cache_size, verbose, max_iter
        As in :class:`sklearn.svm.SVC`. The pairs and the folds share kernel values,
        within ``cache_size``.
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
        keep each of ``groups``, and the copies of a row, together.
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

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[KernelInput, KernelInput], KernelInput] = "rbf",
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
        random_state: int | np.random.RandomState | None = None,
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
        data = read_training_set(rows, y, sample_weight, groups, self.class_weight)
        self._fit_machines(
            X, data, {name: getattr(self, name) for name in SVC_PARAMETERS}
        )
        return self
