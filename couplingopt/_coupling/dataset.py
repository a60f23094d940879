"""The result of a coupling: one schema for every rule."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from .. import __version__
from .._base.status import Status, status_attrs
from .._base.stored import FORMAT_VERSION
from .._codes.names import label_coord
from .._solvers.driver import Plan
from .._solvers.outcome import Solution

_LONG_NAMES = {
    "probability": "class probability",
    "loss": "objective of the rule",
    "gap": "proven bound on the loss minus its minimum",
    "n_iter": "iterations",
    "status": "how the solver finished",
    "converged": "whether the solver reached its tolerance",
    "loss_history": "loss after each iteration",
    "gap_history": "gap after each iteration",
}
_RESERVED_NAMES = frozenset([*_LONG_NAMES, "solver", "rule", "label"])


def free_coords(
    dims: tuple[Hashable, ...], coords: Any, reserved: Any = _RESERVED_NAMES
) -> xr.Coordinates:
    """Return the input's coordinates, renaming any whose name the result needs."""
    if taken := [dim for dim in dims if dim in reserved]:
        raise ValueError(
            f"The result needs the name {taken[0]!r}, which is a dimension of the "
            f"input. Rename it first, as in .rename({taken[0]}='other')."
        )
    coords = coords if isinstance(coords, xr.Coordinates) else xr.Coordinates(coords)
    clashes = {name: f"input_{name}" for name in coords if name in reserved}
    return coords.to_dataset().rename(clashes).coords if clashes else coords


def result_dataset(
    solution: Solution,
    plan: Plan,
    dims: tuple[Hashable, ...] = ("sample",),
    coords: Any = None,
) -> xr.Dataset:
    """Label a solution whose arrays, in memory or lazy, already have these ``dims``."""
    arrays = {
        "probability": ((*dims, "label"), solution.probability),
        "loss": (dims, solution.loss),
        "gap": (dims, solution.gap),
        "n_iter": (dims, solution.n_iter),
        "status": (dims, solution.status),
        "converged": (dims, solution.status < np.int8(Status.MAX_ITER)),
    }
    own_coords = {"label": label_coord(plan.code.labels), "rule": plan.rule.name}
    if solution.history is not None:
        arrays["loss_history"] = ((*dims, "iteration"), solution.history[..., 0])
        arrays["gap_history"] = ((*dims, "iteration"), solution.history[..., 1])
        own_coords["iteration"] = np.arange(solution.history.shape[-2])
    coords = free_coords(dims, coords, _RESERVED_NAMES | {*own_coords})
    variables: dict[str, Any] = {
        name: xr.Variable(*array, {"long_name": _LONG_NAMES[name]})
        for name, array in arrays.items()
    }
    variables["status"].attrs.update(status_attrs())
    variables["solver"] = xr.Variable((), plan.solver.name)
    attrs = {
        "format_version": FORMAT_VERSION,
        "couplingopt_version": __version__,
        "tol": plan.settings.tol,
        "max_iter": plan.settings.max_iter,
    }
    result = xr.Dataset(variables, own_coords, attrs)
    return result.assign_coords(coords) if coords else result
