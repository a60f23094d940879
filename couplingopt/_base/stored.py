"""What pickles and result files hold, and how an earlier release's pickles are opened.

A migration takes an object's attributes, fitted or not, and returns them in the next
version's layout. It must not call the package's other code, which moves on.
"""

from collections.abc import Callable
from enum import Enum
from typing import Any, SupportsIndex, TypeVar

import numpy as np

from .. import restore_pickled

State = dict[str, Any]

# Raise this, with a migration, when a stored result changes its meaning.
FORMAT_VERSION = 1
# The layout of a pickled object's attributes. Version 1 did not record itself.
STATE_VERSION = 3
_VERSION_KEY = "_state_version"

_Class = TypeVar("_Class", bound=type)


def public(cls: _Class) -> _Class:
    """Pickle instances under the class's public name, with a versioned state.

    Private modules can then move, and ``MIGRATIONS`` can update old state.
    """
    for name, method in _pickling_methods(cls).items():
        setattr(cls, name, method)
    return cls


def _migrate(name: str, state: State) -> State:
    """Bring the pickled attributes of the class with that name up to date."""
    state = dict(state)
    version = state.pop(_VERSION_KEY, 1)
    if version > STATE_VERSION:
        raise ValueError(
            f"This {name} was saved by a later couplingopt, in format {version}; this "
            f"one reads up to {STATE_VERSION}. Upgrade couplingopt."
        )
    for step in range(version, STATE_VERSION):
        if migration := MIGRATIONS[step].get(name):
            state = migration(state)
    return state


def _pickling_methods(cls: Any) -> dict[str, Callable[..., Any]]:
    name = cls.__name__
    if issubclass(cls, Enum):
        return {"__reduce_ex__": lambda one, _: (restore_pickled, (name, one.value))}
    get_state, set_state = cls.__getstate__, getattr(cls, "__setstate__", None)

    def getstate(self: object) -> State:
        return {**(get_state(self) or {}), _VERSION_KEY: STATE_VERSION}

    def setstate(self: object, state: State) -> None:
        state = _migrate(name, state)
        if set_state is None:
            vars(self).update(state)
        else:
            set_state(self, state)

    def reduce(self: object, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if type(self) is not cls:  # a user's subclass has a name of its own
            return object.__reduce_ex__(self, protocol)
        return restore_pickled, (name,), self.__getstate__()

    return {"__getstate__": getstate, "__setstate__": setstate, "__reduce_ex__": reduce}


# The migrations.

_COMPLEMENTS = {"sign": 1.0, "margin": None, "soft": 0.0}


def _coupling_classifier(state: State) -> State:
    if "estimators_" not in state:
        return state
    # Every model had its row's +1 side as its class 1, and none was frozen.
    signs = np.ones(len(state["estimators_"]), np.int8)
    return state | {"_signs": signs, "_frozen": None}


def _coupled_svc(state: State) -> State:
    state.pop("n_support_", None)  # a property reads it from the machine
    return state


def _bradley_terry(state: State) -> State:
    """Let the merged fixtures stand for the rows, which version 1 did not keep."""
    rows = dict(state.pop("_games"))
    rows["ground"] = rows.pop("at_home").astype(float)
    rows |= {"exog": np.empty((len(rows["a"]), 0)), "exog_names": []}
    rows |= {"exog_is_named": False, "index": None, "draws": None}
    return state | {"_rows": rows, "_has_input": False, "_ties": "half"}


def _bradley_terry_results(state: State) -> State:
    if errors := state.get("_errors"):
        state["_errors"] = {
            "params": errors["params"],
            "strength": errors["strength"],
            "effects": np.array([errors["home"]]),
        }
    options = _plain_covariance()
    return state | {"_options": options, "_kept_covariance": None, "use_t": False}


def _joint_classifier(state: State) -> State:
    if "classes_" not in state:
        return state
    path = {"penalty": np.empty(0), "log_loss": np.empty(0)}
    return state | {"penalty_": state["penalty"], "cv_results_": path}


def _voting_classifier(state: State) -> State:
    if "classes_" not in state:
        return state
    models = state["_models"]
    if "estimators" in models:  # each had its +1 side as class 1
        models = models | {"signs": np.ones(len(models["estimators"]), np.int8)}
    return state | {"_models": models, "_complement": _COMPLEMENTS[state["_features"]]}


def _voting_logit(state: State) -> State:
    return state | {
        "_complement": _COMPLEMENTS[state["features"]],
        "freq_weights": None,
        "_row_index": None,
    }


def _voting_results(state: State) -> State:
    """Keep the stored estimates and errors, and note that they are not identified."""
    state = state | {
        "_is_identified": False,
        "_options": _plain_covariance(),
        "_cluster_df": np.nan,
    }
    if "_inference" in state:
        covariance, n_params = state["_inference"]
        is_weight = ~state["params"].index.str.startswith("intercept[")
        shrinkage = covariance[is_weight][:, is_weight] * state["model"].penalty
        shrinkage *= state["nobs"]
        state["_inference"] = {
            "covariance": covariance,
            "bread": covariance,
            "score": np.zeros(len(covariance)),
            "n_params": n_params,
            "test_df": n_params + shrinkage.trace() - np.sum(shrinkage**2),
            "fixed": np.empty((len(covariance), 0)),
            "undetermined": np.empty((len(covariance), 0)),
        }
    return state


def _plain_covariance() -> State:
    corrections = {"use_correction": True, "df_correction": True}
    return {"cov_type": "nonrobust", "groups": None, **corrections}


def _take(state: State, **names: str) -> State:
    """Remove attributes from the state, and return them under the keywords."""
    return {key: state.pop(name) for key, name in names.items()}


def _with_fitted_model(state: State, scorer: State, **others: State) -> State:
    """Gather the code, and any rule and calibration, into one record with a scorer."""
    model = {"code": state.pop("code_"), "scorer": scorer, **others}
    if "rule_" in state:
        model["rule"] = state.pop("rule_")
        model["calibration"] = dict(state.pop("_calibration"))
    if "sigmoid_slope_" in state:
        model["calibration"] |= _take(
            state, slope="sigmoid_slope_", intercept="sigmoid_intercept_"
        )
    return state | {"_fitted_model": model}


def _svm_model(state: State) -> State:
    if "_machine" not in state:
        return state
    return _with_fitted_model(state, state.pop("_machine"))


def _stack_model(state: State) -> State:
    """Keep the merged blend alone, which holds the members' blends and weights."""
    if "_ensemble" not in state:
        return state
    best = _take(state, scorer="_machine", calibration="_calibration")
    best["calibration"] = best["calibration"] | _take(
        state, slope="_slope", intercept="_intercept"
    )
    stack = state.pop("_stack")
    del state["_calibrations"], state["_weights"]
    state["_calibration"] = _take(state, slope="_slopes", intercept="_intercepts")
    state["_calibration"] |= {"floor": stack["floors"], "blend": stack["blend"]}
    return _with_fitted_model(state, state.pop("_ensemble"), best=best)


def _coupling_classifier_model(state: State) -> State:
    if "estimators_" not in state:
        return state
    scorer = {
        name: state.pop(attribute, None)
        for name, attribute in [
            ("signs", "_signs"),
            ("columns", "_kernel_columns"),
            ("own_probabilities", "_own_probabilities"),
        ]
    }
    if (frozen := state.pop("_frozen")) is not None:
        scorer = frozen | {"columns": None}
    return _with_fitted_model(state, scorer | _take(state, estimators="estimators_"))


def _joint_classifier_model(state: State) -> State:
    if "_coefficients" not in state:
        return state
    scorer = _take(
        state, basis="_kernel", coefficients="_coefficients", intercept="intercept_"
    )
    return _with_fitted_model(state, scorer)


def _voting_classifier_model(state: State) -> State:
    if "_models" not in state:
        return state
    models = state.pop("_models")
    scorer = models.get("machine") or models | {"own_probabilities": False}
    return _with_fitted_model(state, scorer)


def _games_in_one_order(state: State) -> State:
    # Version 2 refused columns whose indexes came in different orders.
    rows = state["_rows"] | {"rivals": None, "places": None}
    return state | {"_rows": rows, "_unit": "game", "_player_exog": None}


def _votes_in_one_order(state: State) -> State:
    return state | {"_row_rivals": None}


# By the version that they read, then by the public class's name.
MIGRATIONS: dict[int, dict[str, Callable[[State], State]]] = {
    1: {
        "BradleyTerry": _bradley_terry,
        "BradleyTerryResults": _bradley_terry_results,
        "CoupledSVC": _coupled_svc,
        "CouplingClassifier": _coupling_classifier,
        "JointCouplingClassifier": _joint_classifier,
        "VotingFeatureLogit": _voting_logit,
        "VotingFeatureLogitResults": _voting_results,
        "VotingFeaturesClassifier": _voting_classifier,
    },
    2: {
        "BradleyTerry": _games_in_one_order,
        "CoupledSVC": _svm_model,
        "CoupledSVCCV": _stack_model,
        "CouplingClassifier": _coupling_classifier_model,
        "JointCouplingClassifier": _joint_classifier_model,
        "NuSVC": _svm_model,
        "SVC": _svm_model,
        "VotingFeatureLogit": _votes_in_one_order,
        "VotingFeaturesClassifier": _voting_classifier_model,
    },
}
