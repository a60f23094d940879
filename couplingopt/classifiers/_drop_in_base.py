"""scikit-learn's behaviour for a set of one-vs-one SVMs: the machines' votes decide."""

from typing import ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base.arguments import check_choice
from .._base.arrays import Floats
from .._base.containers import Data, in_memory
from .._calibration.out_of_fold import OutOfFold
from .._calibration.training_set import ClassWeight, TrainingSet, read_training_set
from .._svm.kernels import check_rows, resolve_gamma
from ._support_vectors import SupportVectorCoupling

_CALIBRATED_STATE = (
    *("rule_", "sigmoid_slope_", "sigmoid_intercept_", "temperature_"),
    "_calibration",
)
# Below every class that takes part, whose one-vs-rest score exceeds −1/3.
ABSENT_SCORE = -1.0


def _wants_probability(model: "DropInBase") -> bool:
    # From 1.9, scikit-learn's get_params() gives this word for its own default.
    return model.probability != "deprecated" and bool(model.probability)


def _offers_probability(model: "DropInBase") -> bool:
    if not _wants_probability(model):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class DropInBase(SupportVectorCoupling):
    """The methods of ``SVC`` and ``NuSVC``, with coupled probabilities on request."""

    probability: bool | str
    class_weight: ClassWeight
    decision_function_shape: str
    break_ties: bool
    # The arguments that shape the machines.
    _machine_parameters: ClassVar[tuple[str, ...]]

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
        self._check_settings()
        X = in_memory(X)
        data, class_weight = self._read(X, y, sample_weight, groups)
        parameters = {name: getattr(self, name) for name in self._machine_parameters}
        has_gamma = self.kernel in ("rbf", "poly", "sigmoid")
        if has_gamma and parameters["gamma"] == "scale" and (data.y < 0).any():
            # scikit-learn's scale counts the rows without weight too.
            parameters["gamma"] = resolve_gamma("scale", data.X)
        calibrate = _wants_probability(self)
        self._fit_machines(X, data, parameters, calibrate=calibrate, same_optimum=True)
        self.class_weight_ = class_weight
        if not calibrate:
            for name in _CALIBRATED_STATE:
                self.__dict__.pop(name, None)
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

        def winners(block: Data) -> list[np.ndarray]:
            scores = self._scores(block)
            if self.break_ties and len(self.classes_) > 2:
                return [self._one_vs_rest(scores).argmax(axis=1)]
            votes = self._by_label(scores > 0, scores <= 0)
            return [self._widen(votes, ABSENT_SCORE).argmax(axis=1)]

        (best,) = self._map_blocks(X, winners, couples=False)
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

        def shaped(block: Data) -> list[np.ndarray]:
            scores = self._scores(block)
            if len(self.classes_) == 2:
                return [-scores[:, 0]]
            by_pair = self.decision_function_shape == "ovo"
            return [scores if by_pair else self._one_vs_rest(scores)]

        (scores,) = self._map_blocks(X, shaped, couples=False)
        return scores

    predict_proba = available_if(_offers_probability)(
        SupportVectorCoupling.predict_proba
    )
    predict_log_proba = available_if(_offers_probability)(
        SupportVectorCoupling.predict_log_proba
    )
    predict_binary = available_if(_offers_probability)(
        SupportVectorCoupling.predict_binary
    )
    couple = available_if(_offers_probability)(SupportVectorCoupling.couple)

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

    @property
    def _gamma(self) -> float:
        # Scripts read this, as scikit-learn shows what "scale" came to nowhere else.
        return self._machine["gamma"]

    def _check_settings(self) -> None:
        shapes = ("ovr", "ovo")
        check_choice("decision_function_shape", self.decision_function_shape, shapes)
        for name in ("probability", "break_ties"):
            value = getattr(self, name)
            is_default = name == "probability" and value == "deprecated"
            if not (isinstance(value, bool | np.bool_) or is_default):
                raise ValueError(f"{name} must be True or False, not {value!r}.")

    def _read(
        self, X: Data, y: Data, sample_weight: Data | None, groups: Data | None
    ) -> tuple[TrainingSet, Floats]:
        """Return the training set, and ``class_weight_``, by scikit-learn's rules."""
        rows = check_rows(X, self.kernel, self)
        if sample_weight is not None:  # LIBSVM drops a row of negative weight
            sample_weight = np.maximum(np.asarray(sample_weight, dtype=float), 0)
        data = read_training_set(rows, y, sample_weight, groups)
        if self.class_weight is None:
            return data, data.class_weight
        factors = compute_class_weight(
            self.class_weight, classes=data.classes, y=data.targets
        )
        # A class weight multiplies C, so without one it has no effect.
        if "C" in self._machine_parameters:
            by_class = dict(zip(data.classes.tolist(), factors.tolist(), strict=True))
            data = read_training_set(
                rows, data.targets, sample_weight, groups, by_class
            )
        return data, factors

    def _evidence(self, held_out: OutOfFold) -> OutOfFold:
        return held_out.unweighted()

    def _logits(self, X: Data) -> Floats:
        self._check_calibrated()
        return super()._logits(X)

    def _coupling_seconds(self, n_rows: int) -> float:
        self._check_calibrated()
        return super()._coupling_seconds(n_rows)

    def _check_calibrated(self) -> None:
        if not hasattr(self, "rule_"):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False. "
                "Fit again with probability=True."
            )

    def _one_vs_rest(self, scores: Floats) -> Floats:
        """Return each class's votes, with its summed scores squeezed in for ties."""
        total = self._by_label(scores, -scores)
        votes = self._by_label(scores >= 0, scores < 0)
        return self._widen(votes + total / (3 * (np.abs(total) + 1)), ABSENT_SCORE)

    def _by_label(self, to_first: np.ndarray, to_second: np.ndarray) -> Floats:
        """Sum what each pair (n, M) gives to its two labels, as (n, K)."""
        n_rows, n_labels = len(to_first), self.code_.n_labels
        starts = n_labels * np.arange(n_rows)[:, None]
        first, second = (
            np.bincount((starts + labels).ravel(), values.ravel(), n_rows * n_labels)
            for labels, values in zip(
                self.code_._structure.pairs, (to_first, to_second), strict=True
            )
        )
        return np.add(first, second, dtype=float).reshape(n_rows, n_labels)
