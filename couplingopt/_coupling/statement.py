"""A problem as the user stated it, and the way from there to a labelled result."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import TypedDict

import numpy as np
import pandas as pd
import xarray as xr

from .._base.containers import Data, is_lazy
from .._codes.code import Code
from .._declared.constraints import ConstraintsArgument
from .._declared.stated import RuleArgument, state_rule
from .._engine.plan import check_rule
from .._engine.rule import Rule
from .._engine.solution import Solution
from .._jit.backend import choose_backend, using
from .arrays import CellError, Samples
from .candidates import Instance
from .dataset import free_coords, result_dataset
from .labelled import Input, read_candidates, read_input, read_probability, read_weights
from .lazy import solve_lazily
from .solving import CANDIDATES_CURE, Options, solve, warn_if_unconverged
from .tables import Numbers


class Arguments(TypedDict):
    """What states a problem, and so what its pickle holds."""

    predictions: Data
    code: Code | str
    rule: RuleArgument
    weights: Data | None
    logits: bool
    candidates: Data | None
    constraints: ConstraintsArgument | None


@dataclass(frozen=True)
class Statement:
    """Predictions, code, rule, weights and candidates, whose shapes and names agree."""

    given: Input
    rule_argument: RuleArgument
    rule: Rule
    weights: Numbers | None
    logits: bool
    candidates: Numbers | None

    @classmethod
    def read(cls, arguments: Arguments) -> "Statement":
        """Check all but the values, which are checked as they are solved."""
        given = read_input(arguments["predictions"], arguments["code"])
        weights, candidates = arguments["weights"], arguments["candidates"]
        rule = state_rule(
            arguments["rule"],
            given.code,
            constraints=arguments["constraints"],
            columns=given.column_code,
        )
        check_options(rule, arguments["logits"], weights is not None)
        structure = given.column_code._structure
        check_rule(rule, structure, given.code.labels, must_identify=candidates is None)
        free_coords(given.dims, given.coords)
        return cls(
            given,
            arguments["rule"],
            rule,
            None if weights is None else read_weights(weights, given),
            bool(arguments["logits"]),
            None if candidates is None else read_candidates(candidates, given),
        )

    @property
    def is_lazy(self) -> bool:
        """Whether any of the numbers are dask arrays."""
        return any(map(is_lazy, (self.given.table.data, self.weights, self.candidates)))

    def checked_copy(self) -> "Statement":
        """Check the values in memory now, and detach them from the caller's arrays."""
        if not self.is_lazy:
            instance = self.instance()
            with self.naming_cells():
                for start, stop in instance.blocks():
                    instance.samples.batch(start, stop)
                    instance.masks(start, stop)
        table = replace(self.given.table, data=self.given.table.data.copy())
        return replace(
            self,
            given=replace(self.given, table=table),
            weights=None if self.weights is None else self.weights.copy(),
            candidates=None if self.candidates is None else self.candidates.copy(),
        )

    def arguments(self) -> Arguments:
        """Return arguments that state the same problem again."""
        given, weights = self.given, self.weights
        data, names = given.table.data, list(given.column_code.names)
        index = given.table.indexes.get("sample")
        stacked = isinstance(given.coords.indexes.get("sample"), pd.MultiIndex)
        if isinstance(index, pd.MultiIndex) and not stacked and not is_lazy(data):
            predictions = pd.DataFrame(data, index, names)  # its levels stay an index
        else:
            predictions = xr.DataArray(data, given.coords, (*given.dims, "classifier"))
            predictions = predictions.assign_coords(classifier=names)
        if weights is not None:
            dims = (*given.dims, "classifier")[-weights.ndim :]
            weights = xr.DataArray(weights, {"classifier": names}, dims)
        constraints = self.rule.constraints
        return Arguments(
            predictions=predictions,
            code=given.code,
            rule=self.rule_argument,
            weights=weights,
            logits=self.logits,
            candidates=self.candidates,
            constraints=None if constraints is None else constraints.argument,
        )

    def instance(self, at: tuple[int, ...] | None = None) -> Instance:
        """Return the samples, or the one at a position, computing any that are lazy."""

        def selected(array: Numbers) -> Numbers:
            if array is not None and at is not None:
                array = np.broadcast_to(array, (*self.given.shape, array.shape[-1]))[at]
            return None if array is None else np.asarray(array)

        code, values = self.given.column_code, selected(self.given.table.data)
        samples = Samples(code._structure, values, self.logits, selected(self.weights))
        return Instance(code, self.rule, samples, selected(self.candidates))

    def flat_position(self, sample: int | tuple[int, ...]) -> int:
        """Check a flat or a multidimensional position, and return it flat."""
        shape = self.given.shape
        try:
            if isinstance(sample, Integral):
                return range(math.prod(shape))[int(sample)]
            return int(np.ravel_multi_index(sample, shape))  # type: ignore[arg-type]
        except (IndexError, TypeError, ValueError):
            raise ValueError(
                f"sample={sample!r} is not a position among samples of shape {shape}."
            ) from None

    @contextmanager
    def naming_cells(self, first_row: int = 0) -> Iterator[None]:
        """Restate a bad value's place with the user's own names."""
        try:
            yield
        except CellError as error:
            sample = self.given.describe_sample(first_row + error.sample)
            classifier: object = self.given.column_code.names[error.column]
            if (columns := self.given.table.columns) and isinstance(columns[0], str):
                classifier = columns[error.column]
            raise ValueError(error.describe(sample, classifier)) from None

    def solve(self, options: Options, start: Data | None = None) -> xr.Dataset:
        """Solve now, or lazily if the input is lazy."""
        given, size = self.given, math.prod(self.given.shape)
        plan = options.plan(given.column_code, self.rule, self.candidates is None)
        backend = choose_backend(plan.cost(size))
        if start is not None:
            start = read_probability(start, given, "start")
            if (start < 0).any() or np.isinf(start).any():
                raise ValueError("start must hold finite, non-negative probabilities.")
        if self.is_lazy and options.history:
            raise ValueError(
                "A history's length is unknown until the work is done, so it cannot be "
                "lazy. Select some samples and call .compute() on them first."
            )
        if self.is_lazy:
            solution = solve_lazily(
                plan,
                given.column_code,
                backend,
                options,
                given.table.data,
                self.logits,
                given.dims,
                weights=self.weights,
                candidates=self.candidates,
                start=start,
            )
            return result_dataset(solution, plan, given.code, given.dims, given.coords)
        with self.naming_cells(), using(backend):
            solution, guesses = solve(self.instance(), plan, options, start)
        warn_if_unconverged(solution.status, plan, stacklevel=4)
        if guesses.count:
            labels = [given.code.labels[label] for label in guesses.labels]
            sample = given.describe_sample(guesses.first)
            guesses.warn(size, sample, labels, CANDIDATES_CURE, 3)
        solution = _with_shape(solution, given.shape)
        return result_dataset(solution, plan, given.code, given.dims, given.coords)


def check_options(rule: Rule, logits: object, weighted: bool) -> None:
    """Refuse weights for a rule that has no use for them, and a doubtful ``logits``."""
    if logits not in (True, False):
        raise ValueError(f"logits must be True or False, not {logits!r}.")
    if weighted and not rule.takes_weights:
        raise ValueError(
            f"rule={rule.name!r} takes no weights. Leave them out, or use a rule that "
            "does, such as 'kl' or 'quadratic'."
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
