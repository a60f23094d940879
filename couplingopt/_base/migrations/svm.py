"""Migrations of the support vector classifiers."""

from .state import Migration, State


def _coupled_svc_from_1(state: State) -> State:
    state.pop("n_support_", None)  # a property reads it from the machine
    return state


FROM_1: dict[str, Migration] = {"CoupledSVC": _coupled_svc_from_1}
