"""Migrations of the voting and joint learners."""

import numpy as np

from .state import Migration, State

_COMPLEMENTS = {"sign": 1.0, "margin": None, "soft": 0.0}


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
        "_options": {
            "cov_type": "nonrobust",
            "groups": None,
            "use_correction": True,
            "df_correction": True,
        },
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


FROM_1: dict[str, Migration] = {
    "JointCouplingClassifier": _joint_classifier,
    "VotingFeaturesClassifier": _voting_classifier,
    "VotingFeatureLogit": _voting_logit,
    "VotingFeatureLogitResults": _voting_results,
}
