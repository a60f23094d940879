"""Migrations of the Bradley-Terry model and its results."""

import numpy as np

from .state import Migration, State


def _model(state: State) -> State:
    """Let the merged fixtures stand for the rows, which version 1 did not keep."""
    rows = dict(state.pop("_games"))
    rows["ground"] = rows.pop("at_home").astype(float)
    rows |= {"exog": np.empty((len(rows["a"]), 0)), "exog_names": []}
    rows |= {"exog_is_named": False, "index": None, "draws": None}
    return state | {"_rows": rows, "_has_input": False, "_ties": "half"}


def _results(state: State) -> State:
    if errors := state.get("_errors"):
        state["_errors"] = {
            "params": errors["params"],
            "strength": errors["strength"],
            "effects": np.array([errors["home"]]),
        }
    options: State = {"cov_type": "nonrobust", "groups": None}
    options |= {"use_correction": True, "df_correction": True}
    return state | {"_options": options, "_kept_covariance": None, "use_t": False}


FROM_1: dict[str, Migration] = {"BradleyTerry": _model, "BradleyTerryResults": _results}
