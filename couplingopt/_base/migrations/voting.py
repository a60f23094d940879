"""Migrations of the voting and joint learners."""

import numpy as np

from .state import Migration, State


def _joint_classifier(state: State) -> State:
    if "classes_" not in state:
        return state
    path = {"penalty": np.empty(0), "log_loss": np.empty(0)}
    return state | {"penalty_": float(state["penalty"]), "cv_results_": path}


FROM_1: dict[str, Migration] = {"JointCouplingClassifier": _joint_classifier}
