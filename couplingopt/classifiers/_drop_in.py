"""``SVC`` and ``NuSVC``: scikit-learn's classes, with other probabilities.

``probability`` is never passed on to scikit-learn, which drops it in 1.11.
"""

from collections.abc import Callable

import numpy as np
from sklearn import svm

from .._base.stored import public
from .._calibration.folds import Splits
from .._calibration.training_set import ClassWeight
from .._declared.stated import RuleLike
from .._svm.fitting import SVC_PARAMETERS
from .._svm.kernels import KernelInput
from ._drop_in_base import DropInBase


@public
class SVC(DropInBase, svm.SVC):
    """scikit-learn's ``SVC``, with calibrated, exactly coupled probabilities.

    Change the import, and only the probabilities differ. The labels, the scores and
    the fitted attributes are scikit-learn's, to within ``tol``.

    Parameters
    ----------
    C, kernel, degree, gamma, coef0, shrinking, tol, cache_size, verbose, max_iter
        As in :class:`sklearn.svm.SVC`.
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

    _machine_parameters = SVC_PARAMETERS

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[KernelInput, KernelInput], KernelInput] = "rbf",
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
        random_state: int | np.random.RandomState | None = None,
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
class NuSVC(DropInBase, svm.NuSVC):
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

    _machine_parameters = tuple("nu" if n == "C" else n for n in SVC_PARAMETERS)

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[[KernelInput, KernelInput], KernelInput] = "rbf",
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
        random_state: int | np.random.RandomState | None = None,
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
