"""Migrations of ``CouplingClassifier``."""

import numpy as np

from .state import Migration, State


def _coupling_classifier(state: State) -> State:
    if "estimators_" not in state:
        return state
    # Every model had its row's +1 side as its class 1, and none was frozen.
    signs = np.ones(len(state["estimators_"]), np.int8)
    return state | {"_signs": signs, "_frozen": None}


FROM_1: dict[str, Migration] = {"CouplingClassifier": _coupling_classifier}
