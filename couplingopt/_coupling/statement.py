"""A problem as the user stated it, and the way from there to a labelled result."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from .._base.blocks import for_each_chunk
from .._base.rows import is_lazy
from .._base.status import Status
from .._rules import resolve_rule
from .._rules.base import Rule
from .._rules.batch import Batch
from .._solvers.chunks import CellError, Samples, chunk_size
from .._solvers.dispatch import check_rule
from .._solvers.driver import Plan, make_plan, run_plan
from .._solvers.outcome import Solution
from ..exceptions import ConvergenceWarning
from .dataset import free_coords, result_dataset
from .labelled import Input, read_input, read_probability, read_weights
from .lazy import solve_lazily


@dataclass(frozen=True)
class Statement:
    """Predictions, code, rule and weights, whose shapes and names agree."""

    given: Input
    rule_argument: Any
    rule: Rule
    weights: Any
    logits: bool

    @classmethod
    def read(
        cls, predictions: Any, code: Any, rule: Any, weights: Any, logits: Any
    ) -> "Statement":
        """Check all but the values, which are checked as they are solved."""
        definition, given = resolve_rule(rule), read_input(predictions, code)
        if logits not in (True, False):
            raise ValueError(f"logits must be True or False, not {logits!r}.")
        check_rule(definition, given.column_code._structure, given.code.labels)
        free_coords(given.dims, given.coords)
        if weights is not None and not definition.takes_weights:
            raise ValueError(
                f"rule={definition.name!r} takes no weights. Leave them out, or use a "
                "rule that does, such as 'kl' or 'quadratic'."
            )
        weights = None if weights is None else read_weights(weights, given)
        return cls(given, rule, definition, weights, bool(logits))

    @property
    def is_lazy(self) -> bool:
        """Whether the predictions or the weights are dask arrays."""
        return is_lazy(self.given.table.data) or is_lazy(self.weights)

    def checked_copy(self) -> "Statement":
        """Check the values in memory now, and detach them from the caller's arrays."""
        if not self.is_lazy:
            samples = self.samples()
            with self.naming_cells():
                for_each_chunk(
                    samples.batch, samples.size, chunk_size(samples.structure)
                )
        table = replace(self.given.table, data=self.given.table.data.copy())
        weights = None if self.weights is None else self.weights.copy()
        return replace(self, given=replace(self.given, table=table), weights=weights)

    def arguments(self) -> dict[str, Any]:
        """Return arguments that state the same problem again."""
        given = self.given
        predictions = xr.DataArray(
            given.table.data, given.coords, (*given.dims, "classifier")
        ).assign_coords(classifier=list(given.column_code.names))
        weights = self.weights
        if weights is not None:
            weights = predictions.copy(data=np.broadcast_to(weights, predictions.shape))
        return {
            "predictions": predictions,
            "code": given.code,
            "rule": self.rule_argument,
            "weights": weights,
            "logits": self.logits,
        }

    def samples(self) -> Samples:
        """Return the samples in memory, computing them if they are lazy."""
        values, structure = self.given.table.data, self.given.column_code._structure
        return Samples(structure, np.asarray(values), self.logits, self.weights)

    def one_sample(self, sample: Any) -> Batch:
        """Return the sample at a flat or a multidimensional position."""
        shape, values = self.given.shape, self.given.table.data
        try:
            if isinstance(sample, Integral):
                row = range(int(np.prod(shape)))[int(sample)]
            else:
                row = int(np.ravel_multi_index(sample, shape))
        except (IndexError, TypeError, ValueError):
            raise ValueError(
                f"sample={sample!r} is not a position among samples of shape {shape}."
            ) from None
        at = np.unravel_index(row, shape)
        weights = self.weights
        if weights is not None:
            weights = np.broadcast_to(weights, values.shape)[at]
        structure = self.given.column_code._structure
        with self.naming_cells(row):
            one = Samples(structure, np.asarray(values[at]), self.logits, weights)
            return one.batch(0, 1)

    @contextmanager
    def naming_cells(self, first_row: int = 0) -> Iterator[None]:
        """Restate a bad value's place with the user's own names."""
        try:
            yield
        except CellError as error:
            sample = self.given.describe_sample(first_row + error.sample)
            classifier = self.given.column_code.names[error.column]
            if (columns := self.given.table.columns) and isinstance(columns[0], str):
                classifier = columns[error.column]
            raise ValueError(error.describe(sample, classifier)) from None

    def solve(
        self,
        solver: Any,
        tol: Any,
        max_iter: Any,
        start: Any,
        history: bool,
        n_jobs: Any,
    ) -> xr.Dataset:
        """Solve now, or lazily if the input is lazy."""
        given = self.given
        plan = make_plan(
            given.column_code, self.rule, solver, tol, max_iter, history, n_jobs
        )
        if start is not None:
            start = read_probability(start, given, "start")
            if (start < 0).any() or np.isinf(start).any():
                raise ValueError("start must hold finite, non-negative probabilities.")
        if self.is_lazy and history:
            raise ValueError(
                "A history's length is unknown until the work is done, so it cannot be "
                "lazy. Select some samples and call .compute() on them first."
            )
        if self.is_lazy:
            solution = solve_lazily(
                plan, given.table.data, self.logits, self.weights, start, given.dims
            )
        else:
            with self.naming_cells():
                solution = run_plan(plan, self.samples(), start)
            warn_if_unconverged(solution.status, plan, stacklevel=4)
            solution = _with_shape(solution, given.shape)
        return result_dataset(solution, plan, given.dims, given.coords)


def warn_if_unconverged(status: Any, plan: Plan, stacklevel: int) -> None:
    """Give one warning for all the samples that stopped short."""
    if count := np.count_nonzero(status == np.int8(Status.MAX_ITER)):
        faster = "" if plan.solver.name == "newton" else ", or use solver='auto'"
        warnings.warn(
            f"{count} of {status.size} samples did not reach tol={plan.settings.tol:g} "
            f"with solver={plan.solver.name!r} and max_iter={plan.settings.max_iter}; "
            f"their status is MAX_ITER. Raise max_iter or tol{faster}.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )


def _with_shape(solution: Solution, shape: tuple[int, ...]) -> Solution:
    arrays = {field.name: getattr(solution, field.name) for field in fields(solution)}
    return Solution(
        **{
            name: array.reshape((*shape, *array.shape[1:]))
            for name, array in arrays.items()
            if array is not None
        }
    )
