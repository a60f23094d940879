"""What the user's base model can do, and what its ``fit`` is to be given.

With scikit-learn's metadata routing on, the base model's requests are followed. Where
it has made none, or routing is off, the weights go to the final classifier.
"""

from collections.abc import Hashable, Iterator, Sequence
from inspect import Parameter, signature
from typing import NamedTuple

from sklearn import clone, get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import has_fit_parameter

from .._base.containers import Data
from .._base.messages import warn
from .._calibration.training_set import TrainingSet

_UNSUPERVISED = (
    "clusterer",
    "density_estimator",
    "DensityEstimator",
    "outlier_detector",
)


def last_step(estimator: BaseEstimator) -> BaseEstimator:
    """Return the model at the end of any pipelines."""
    while isinstance(estimator, Pipeline):
        estimator = estimator.steps[-1][1]
    return estimator


def check_base_estimator(
    estimator: BaseEstimator, *, own_probabilities: bool = False
) -> None:
    """Refuse an estimator that cannot be trained and scored once per classifier."""
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise TypeError(
            "estimator must be a scikit-learn classifier instance, such as "
            f"LogisticRegression(); got {estimator!r}."
        )
    last = inner = last_step(estimator)
    while inner is not None and not isinstance(inner, FrozenEstimator):
        inner = last_step(getattr(inner, "estimator", None))
    if inner is not None:
        raise ValueError(
            "A FrozenEstimator cannot be refitted, so every classifier of the code "
            "would be the same model. Pass the unfrozen estimator. To calibrate a "
            "fitted model, freeze it whole: CouplingClassifier(FrozenEstimator(model))."
        )
    if get_tags(estimator).estimator_type in _UNSUPERVISED:
        raise ValueError(
            f"{type(last).__name__} is not a classifier: it ignores the labels, so its "
            "scores would favour neither side. Use a classifier."
        )
    # A wrapper, such as a stack, may not show its methods until it is fitted.
    if not isinstance(last, MetaEstimatorMixin):
        check_scores(estimator, own_probabilities=own_probabilities)


def check_scores(model: BaseEstimator, *, own_probabilities: bool = False) -> None:
    """Refuse a model that lacks the method to score rows with."""
    if hasattr(model, "predict_proba"):
        return
    name = type(last_step(model)).__name__
    if not hasattr(model, "decision_function"):
        raise ValueError(
            f"{name} has neither decision_function nor predict_proba, so it gives no "
            "scores. Use a classifier that has one."
        )
    if own_probabilities:
        raise ValueError(
            "calibration=None couples the estimator's own probabilities, but "
            f"{name} has no predict_proba. Use calibration='auto' or 'sigmoid'."
        )


def with_binary_class_weights(
    estimator: BaseEstimator, labels: Sequence[Hashable]
) -> BaseEstimator:
    """Return the estimator, with any ``class_weight`` on two labels put on 0 and 1."""
    renamed = {}
    for name, value in estimator.get_params().items():
        if name.rpartition("__")[2] != "class_weight" or not isinstance(value, dict):
            continue
        if len(labels) == 2 and set(value) <= set(labels):
            renamed[name] = {labels.index(key): value[key] for key in value}
        elif not set(value) <= {0, 1}:
            warn(
                f"The base model's {name}={value} cannot weight those classes: each "
                "binary model sees only the classes 0 and 1. Give class_weight to the "
                "outer classifier instead."
            )
    return clone(estimator).set_params(**renamed) if renamed else estimator


def with_input_tags_of(estimator: BaseEstimator, tags: Tags) -> Tags:
    """Make a wrapper's ``tags`` accept the inputs that its base estimator does."""
    base = get_tags(estimator).input_tags
    for name in ("pairwise", "sparse", "allow_nan", "positive_only"):
        setattr(tags.input_tags, name, getattr(base, name))
    return tags


class FitMetadata(NamedTuple):
    """The base model's fit arguments, and whether scikit-learn is to route them."""

    arguments: dict[str, Data]
    routed: bool


class _ParameterRequest(NamedTuple):
    """True or False for a parameter of a method, another name for it, or None."""

    method: str
    parameter: str
    wanted: bool | str | None


def metadata_for(
    estimator: BaseEstimator,
    data: TrainingSet,
    params: dict[str, Data],
    *,
    calibrated: bool,
) -> FitMetadata:
    """Return what to pass to the base model. ``params`` are the user's other ones."""
    given = {"sample_weight": data.weight, "groups": data.groups}
    offered = {name: values for name, values in given.items() if values is not None}
    routing = get_config()["enable_metadata_routing"]
    if not offered and not params:
        return FitMetadata({}, routing)
    requested = _requested_names(estimator) if routing else set()
    if unwanted := sorted(set(params) - requested):
        raise TypeError(
            f"fit got {unwanted}, which the base model does not request. Turn on "
            "sklearn.set_config(enable_metadata_routing=True), and call the base "
            "model's set_fit_request."
        )
    keywords = {name: _keyword(estimator, name) for name in offered}
    declined = not takes_plain_weights(estimator)
    if keywords.get("sample_weight", "") is None and not declined:
        _report_lost_weights(estimator, calibrated or "sample_weight" in requested)

    # Do without routing only to deliver unrequested weights, and if nothing is lost.
    unasked = bool(keywords.get("sample_weight")) and not (
        declined or "sample_weight" in requested
    )
    lost = params or ("groups" in requested & set(offered) and not keywords["groups"])
    if routing and (lost or not unasked):
        # scikit-learn then asks the user to say whether unrequested weights are wanted.
        names = requested | {"sample_weight"} if unasked else requested
        passed = {name: offered[name] for name in offered if name in names} | params
        router = MetadataRouter(owner="the coupling classifier").add(
            estimator=estimator,
            method_mapping=MethodMapping().add(caller="fit", callee="fit"),
        )
        arguments = process_routing(router, "fit", **passed)["estimator"]["fit"]
        return FitMetadata(dict(arguments), True)
    return FitMetadata({key: offered[n] for n, key in keywords.items() if key}, False)


def takes_plain_weights(estimator: BaseEstimator) -> bool:
    """Return False if routing is on, and the classifier declines or renames weights."""
    return not get_config()["enable_metadata_routing"] or all(
        request.wanted in (True, None)
        for request in _requests(_routing_of(estimator), "fit")
        if (request.method, request.parameter) == ("fit", "sample_weight")
    )


def with_requests_of(estimator: BaseEstimator, own: MetadataRequest) -> MetadataRequest:
    """Make a wrapper's ``own`` request ask for what its base estimator wants too."""
    for name in sorted(_requested_names(estimator) - {"sample_weight", "groups"}):
        own.fit.add_request(param=name, alias=True)
    return own


def _requested_names(estimator: BaseEstimator) -> set[str]:
    """Return the names under which the estimator's ``fit`` wants metadata."""
    routing = _routing_of(estimator)
    names = {
        request.wanted if isinstance(request.wanted, str) else request.parameter
        for request in _requests(routing, "fit")
    }
    return set(routing.consumes("fit", names))


def _routing_of(estimator: BaseEstimator) -> MetadataRequest | MetadataRouter:
    try:
        return get_routing_for_object(estimator)
    except NotImplementedError:  # AdaBoost, for one, can request nothing
        return get_routing_for_object(None)


def _requests(
    routing: MetadataRequest | MetadataRouter, method: str
) -> Iterator[_ParameterRequest]:
    """Yield the requests of every method that a call of ``method`` leads to."""
    if isinstance(routing, MetadataRouter):
        for _, route in routing:
            for caller, callee in route.mapping:
                if caller == method:
                    yield from _requests(route.router, callee)
    else:
        for parameter, wanted in getattr(routing, method).requests.items():
            yield _ParameterRequest(method, parameter, wanted)


def _report_lost_weights(estimator: BaseEstimator, used_elsewhere: bool) -> None:
    problem = f"{type(last_step(estimator)).__name__}.fit takes no sample_weight"
    if not used_elsewhere:
        raise ValueError(
            f"{problem} and nothing is calibrated, so the weights would have no "
            "effect. Use another estimator, or calibration='auto'."
        )
    warn(f"{problem}, so the weights shape only the calibration.")


def _keyword(estimator: BaseEstimator, name: str) -> str | None:
    """Return the keyword under which ``fit`` takes ``name`` without routing."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        inner = _keyword(last, name)
        return inner and f"{step}__{inner}"
    if has_fit_parameter(estimator, name):
        return name
    parameters = signature(estimator.fit).parameters.values()
    if not any(each.kind is Parameter.VAR_KEYWORD for each in parameters):
        return None
    # A search or a similar wrapper: groups are for its folds, the rest for its model.
    if name == "groups":
        splitter = get_routing_for_object(getattr(estimator, "cv", None))
        return name if splitter.consumes("split", [name]) else None
    wrapped = getattr(estimator, "estimator", None)
    return name if wrapped is None else _keyword(wrapped, name)
