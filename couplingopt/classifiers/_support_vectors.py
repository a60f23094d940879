"""What the classifiers that hold one set of one-vs-one SVMs have in common."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base.arrays import Floats
from .._base.containers import Data
from .._calibration.folds import Splits
from .._calibration.out_of_fold import OutOfFold
from .._calibration.rule_choice import choose_rule
from .._calibration.training_set import TrainingSet, check_square
from .._codes.code import Code
from .._coupling.arrays import numpy_seconds
from .._declared.stated import RuleLike
from .._jit.backend import choose_backend, using
from .._svm.fitting import fit_pairwise_svm, training_cost
from .._svm.kernels import KernelInput, check_rows
from .._svm.scoring import Machine, linear_coef, pairwise_scores, scoring_cost
from ._calibrated import CalibratedCoupling


class SupportVectorCoupling(CalibratedCoupling):
    """The machines, their calibration, and scikit-learn's attributes for them."""

    kernel: str | Callable[[KernelInput, KernelInput], KernelInput]
    rule: RuleLike
    cv: Splits
    random_state: int | np.random.RandomState | None
    _machine: Machine

    @property
    def n_support_(self) -> np.ndarray:
        """The number of support vectors of each label."""
        check_is_fitted(self)
        return self._machine["n_support"]

    @property
    def coef_(self) -> KernelInput:
        """Each pair's feature weights, if the kernel is linear."""
        check_is_fitted(self)
        if self._machine["kernel"] != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._as_in_svc(linear_coef(self._machine)).copy()

    def _fit_machines(
        self,
        X: Data,
        data: TrainingSet,
        parameters: dict[str, Any],
        *,
        calibrate: bool = True,
        same_optimum: bool = False,
    ) -> None:
        """Train on ``data``, which holds the checked form of the user's ``X``."""
        if self.kernel == "precomputed":
            check_square(data.X)
        code = Code.one_vs_one(data.labels)
        folds, seconds = [], 0.0
        if calibrate:
            rule = self._choose_rule(code)
            folds = data.folds(self.cv, self.random_state, code.n_classifiers)
            seconds = numpy_seconds(rule, code, len(data.rows))
        with using(choose_backend(seconds + training_cost(data.X, 1 + len(folds)))):
            machine, held_out = fit_pairwise_svm(
                parameters, data, folds, n_jobs=self.n_jobs, same_optimum=same_optimum
            )
            if calibrate:
                self._calibrate(data, code, rule, self._evidence(held_out))
        self.classes_, self.code_ = data.classes, code
        self.class_weight_ = data.class_weight
        self._record_features(X)
        self._machine = machine

        self.support_ = machine["support"]
        self.support_vectors_ = (
            np.empty((0, 0)) if callable(self.kernel) else machine["vectors"]
        )
        self.dual_coef_ = self._as_in_svc(machine["dual_coef"])
        if sparse.issparse(self.support_vectors_):
            self.dual_coef_ = type(self.support_vectors_)(self.dual_coef_)
        self.intercept_ = self._as_in_svc(machine["intercept"])
        self.n_iter_ = machine["n_iter"]
        self.fit_status_ = machine["fit_status"]
        self.shape_fit_ = getattr(data.X, "shape", (len(data.y),))

    def _choose_rule(self, code: Code) -> RuleLike:
        if self.calibration is None:
            raise ValueError(
                "An SVM has no probabilities of its own, so calibration cannot be "
                "None. Use 'auto', or 'sigmoid' for LIBSVM's recipe."
            )
        return choose_rule(self.rule, code, self.calibration)

    def _evidence(self, held_out: OutOfFold) -> OutOfFold:
        """Return the held-out rows, weighted as the calibration should count them."""
        return held_out

    def _as_in_svc(self, values: KernelInput) -> KernelInput:
        return -values if self.code_.n_labels == 2 else values

    def _scores(self, X: Data) -> Floats:
        checked = check_rows(X, self._machine["kernel"], self)
        return pairwise_scores(self._machine, checked)

    def _scoring_seconds(self, n_rows: int) -> float:
        return scoring_cost(self._machine, n_rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
