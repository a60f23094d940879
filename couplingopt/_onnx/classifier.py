"""Which classifiers can be exported, and their outputs."""

from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._codes.names import label_array
from .._svm.scoring import Machine
from ..classifiers._drop_in_base import ABSENT_SCORE, DropInBase
from ..classifiers._support_vectors import SupportVectorCoupling
from ..classifiers._svc_cv import CoupledSVCCV
from .coupling import log_probability
from .graph import Tensor
from .machines import one_vs_rest_scores, pairwise_scores, votes

Exportable: TypeAlias = SupportVectorCoupling | CoupledSVCCV


class Outputs(NamedTuple):
    """Each row's position in ``classes_``, and the numbers that go with it."""

    position: Tensor
    values: Tensor
    name: str
    shape: tuple[int, ...]


def check_exportable(model: object) -> Exportable:
    """Refuse, by name, whatever the graph cannot express."""
    name = type(model).__name__
    if not isinstance(model, SupportVectorCoupling | CoupledSVCCV):
        raise ValueError(
            f"{name} cannot be exported. to_onnx takes couplingopt's SVC, NuSVC, "
            "CoupledSVC and CoupledSVCCV, alone or at the end of a pipeline."
        )
    check_is_fitted(model)
    if callable(model._machine["kernel"]):
        raise ValueError(
            f"This {name} has a callable kernel, which is Python code and cannot be "
            "exported. Use a built-in kernel, or kernel='precomputed'."
        )
    if _gives_probabilities(model) and model.rule_ != "quadratic":
        raise ValueError(
            f"rule={model.rule_!r} cannot be exported. Fit with the default rule, "
            "'quadratic'."
        )
    return model


def classifier_outputs(X: Tensor, model: Exportable) -> Outputs:
    """Write the model's ``predict``, and ``predict_proba`` or ``decision_function``."""
    if not isinstance(model, DropInBase):
        probability = _probability(X, model)
        shape = (len(model.classes_),)
        return Outputs(_argmax(probability), probability, "probabilities", shape)

    scores = pairwise_scores(X, model._machine)
    n_labels, n_classes = model.code_.n_labels, len(model.classes_)
    breaks_ties = model.break_ties and n_classes > 2
    standing = (one_vs_rest_scores if breaks_ties else votes)(scores, n_labels)
    position = _argmax(_widen(standing, model, ABSENT_SCORE))
    if _gives_probabilities(model):
        probability = _probability(X, model)
        return Outputs(position, probability, "probabilities", (n_classes,))
    if n_classes == 2:
        return Outputs(position, -scores.take(0), "scores", ())
    if model.decision_function_shape == "ovo":
        return Outputs(position, scores, "scores", (model.code_.n_classifiers,))
    by_class = _widen(one_vs_rest_scores(scores, n_labels), model, ABSENT_SCORE)
    return Outputs(position, by_class, "scores", (n_classes,))


def _gives_probabilities(model: Exportable) -> bool:
    if not hasattr(model, "predict_proba"):
        return False
    if isinstance(model, DropInBase):
        model._check_calibrated()
    return True


def _probability(X: Tensor, model: Exportable) -> Tensor:
    if isinstance(model, CoupledSVCCV):
        log_p = _stacked_log_probability(X, model)
    else:
        log_p = log_probability(
            pairwise_scores(X, model._machine),
            model.sigmoid_slope_,
            model.sigmoid_intercept_,
            model._calibration,
            model.code_.n_labels,
        )
    return _widen(log_p.apply("Exp"), model, 0.0)


def _stacked_log_probability(X: Tensor, model: CoupledSVCCV) -> Tensor:
    """Stack the members, whose common distances the graph holds only once."""
    ensemble, terms = model._ensemble, []
    for member, weight in enumerate(model._weights):
        machine: Machine = {
            **model._machine,
            "support": ensemble["support"],
            "vectors": ensemble["vectors"],
            "n_support": ensemble["n_support"],
            "kernel": ensemble["kernels"][member],
            "gamma": ensemble["gammas"][member],
            "dual_coef": ensemble["dual_coef"][member],
            "intercept": ensemble["intercept"][member],
        }
        machine.pop("coef", None)
        log_p = log_probability(
            pairwise_scores(X, machine),
            model._slopes[member],
            model._intercepts[member],
            model._calibrations[member],
            model.code_.n_labels,
        )
        terms.append(log_p * weight)
    return sum(terms[1:], terms[0]).apply("LogSoftmax", axis=-1)


def _widen(values: Tensor, model: Exportable, fill: float) -> Tensor:
    """Add a column for each class that had no weight."""
    trained = np.isin(model.classes_, label_array(model.code_.labels))
    if trained.all():
        return values
    return values.padded(fill).take(np.where(trained, trained.cumsum() - 1, -1))


def _argmax(values: Tensor) -> Tensor:
    return values.apply("ArgMax", axis=1, keepdims=0)
