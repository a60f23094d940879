"""A coupling problem in plain arrays: its checked batches, and its restrictions."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import OVERSHOOT, check_flag
from .._base.arrays import Floats, Indices, Mask, Numbers, row_of_ones
from .._base.messages import option
from .._base.runner import for_each_block
from .._codes.code import Code
from .._declared.constrained import constraints_of
from .._declared.polytope import Infeasible
from .._engine.batch import Batch, batch_size
from .._engine.plan import Plan, make_plan
from .._engine.rule import Rule
from .candidates import ABSENT, BLOCK_CELLS, Restriction, arrangement, to_logits


class CellError(ValueError):
    """A bad value, for one classifier or for a whole sample, and where it is."""

    def __init__(
        self, what: str, fault: str, sample: int, column: int | None = None
    ) -> None:
        super().__init__(what, fault, sample, column)
        self.what, self.fault, self.sample, self.column = what, fault, sample, column

    def describe(self, sample: str, classifier: object) -> str:
        """Return the message, with these names for the place."""
        column = "" if self.column is None else f", classifier {classifier!r}"
        return f"The {self.what} at {sample}{column} {self.fault}"

    def __str__(self) -> str:
        return self.describe(f"sample {self.sample}", self.column)


class SolveOptions(NamedTuple):
    """How the user wants a problem solved, as given and not yet checked."""

    solver: str = "auto"
    tol: float | None = None
    max_iter: int | None = None
    n_jobs: int | None = None
    history: bool = False


DEFAULTS: SolveOptions = SolveOptions()


@dataclass(frozen=True)
class Problem:
    """Predictions (..., M) on a code, and the rule that couples them.

    ``weights`` (..., M) and ``candidates`` (..., K) broadcast against the samples. The
    values are checked as they are read, a batch at a time, and never copied whole.
    Dask arrays must be computed first.
    """

    predictions: Numbers
    code: Code
    rule: Rule
    logits: bool = False
    weights: Numbers | None = None
    candidates: Numbers | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the samples."""
        return self.predictions.shape[:-1]

    @property
    def size(self) -> int:
        """The number of samples."""
        return math.prod(self.shape)

    @property
    def support(self) -> Indices:
        """The labels that the constraints do not force to zero."""
        if constraints := constraints_of(self.rule):
            return constraints.linear.support
        return np.arange(self.code.n_labels)

    def plan(self, options: SolveOptions = DEFAULTS) -> Plan:
        """Check the options against the rule and the code, which decide on "auto"."""
        return make_plan(
            self.rule,
            self.code._structure,
            self.code.labels,
            options.solver,
            options.tol,
            options.max_iter,
            options.history,
            must_identify=self.candidates is None,
        )

    def with_arrays(self, change: Callable[[Numbers], Numbers]) -> "Problem":
        """Apply a function to the predictions, the weights and the candidates."""
        return replace(
            self,
            predictions=change(self.predictions),
            weights=None if self.weights is None else change(self.weights),
            candidates=None if self.candidates is None else change(self.candidates),
        )

    def sample(self, row: int) -> "Problem":
        """Return the problem of one sample, in memory."""
        at = tuple(map(int, np.unravel_index(row, self.shape)))
        return self.with_arrays(
            lambda a: np.asarray(np.broadcast_to(a, (*self.shape, a.shape[-1]))[at])
        )

    def for_each_batch(
        self,
        work: Callable[[slice, Batch], object],
        size: int | None = None,
        n_threads: int = 1,
    ) -> None:
        """Call ``work(rows, batch)`` over all samples, heedless of the candidates."""

        def on_block(start: int, stop: int) -> None:
            rows = slice(start, stop)
            work(rows, self.batch(rows))

        size = size or batch_size(self.code._structure)
        for_each_block(on_block, self.size, size, n_threads)

    def map_batches(
        self, function: Callable[..., NDArray[Any]], *arrays: NDArray[Any]
    ) -> NDArray[Any]:
        """Join the values of ``function(batch, *its rows of the arrays)``."""
        values = []
        self.for_each_batch(
            lambda rows, batch: values.append(
                function(batch, *(array[rows] for array in arrays))
            )
        )
        return np.concatenate(values)

    def check(self) -> None:
        """Check every value now."""
        self.for_each_batch(lambda rows, _: self.masks(rows), self._block_size)

    def read(self, array: Numbers, rows: slice) -> Floats:
        """Return some samples' rows of an array, or the one row that all share."""
        shape, width = self.shape, array.shape[-1]
        if array.size == width:
            chosen = array.reshape(1, width)
        elif array.shape[:-1] == shape and (
            len(shape) == 1 or array.flags.c_contiguous
        ):
            chosen = array.reshape(-1, width)[rows]
        else:
            at = np.unravel_index(np.arange(rows.start, rows.stop), shape)
            chosen = np.broadcast_to(array, (*shape, width))[at]
        return np.ascontiguousarray(chosen, dtype=np.float64)

    def batch(self, rows: slice) -> Batch:
        """Check those samples, and turn each NaN into a weight of zero."""
        values, weights = self.read(self.predictions, rows), self._read_weights(rows)
        lowest, is_unweighted = values.min(initial=0.0), self.weights is None
        if not self.logits and not (lowest >= 0 and values.max(initial=0.0) <= 1):
            self._check_range(values, rows.start)
        if math.isnan(lowest):
            silent, is_unweighted = np.isnan(values), False
            values = np.where(silent, 0.5, values)
            weights = np.where(silent, 0, weights)
        return Batch(self.code._structure, values, self.logits, weights, is_unweighted)

    def _check_range(self, values: Floats, start: int) -> None:
        margin = OVERSHOOT
        if self.predictions.dtype == np.float16:  # it rounds far more coarsely
            margin = 2 * float(np.finfo(np.float16).eps)
        if (outside := (values < -margin) | (values > 1 + margin)).any():
            row, column = np.argwhere(outside)[0].tolist()
            fault = (
                f"is {values[row, column]:.9g}, outside [0, 1]. If the predictions are "
                "log-odds, pass logits=True; if percentages, divide them by 100."
            )
            raise CellError("prediction", fault, start + row, column)

    def _read_weights(self, rows: slice) -> Floats:
        if self.weights is None:
            return row_of_ones(self.code.n_classifiers)
        weights = self.read(self.weights, rows)
        if (bad := ~((weights >= 0) & (weights < np.inf))).any():
            row, column = np.argwhere(bad)[0].tolist()
            fault = (
                f"is {weights[row, column]:g}. Weights must be finite and non-negative;"
                " 0 makes a classifier abstain."
            )
            raise CellError("weight", fault, rows.start + row, column)
        return weights

    def masks(self, rows: slice) -> Mask:
        """Return those samples' candidates as (n, K), after checking them."""
        shape = rows.stop - rows.start, self.code.n_labels
        if self.candidates is None:
            return np.ones(shape, dtype=bool)
        masks = self.read(self.candidates, rows)
        if (stray := (masks != 0) & (masks != 1)).any():
            row, column = np.argwhere(stray)[0].tolist()
            fault = (
                f"hold {masks[row, column]:g} for the label "
                f"{self.code.labels[column]!r}. Give True or False for every label."
            )
            raise CellError("candidates", fault, rows.start + row)
        if not (filled := masks.any(axis=1)).all():
            fault = "are all False. Give each sample at least one, or leave it out."
            raise CellError("candidates", fault, rows.start + int(filled.argmin()))
        return np.broadcast_to(masks > 0, shape)

    @property
    def _block_size(self) -> int:
        """How many samples' predictions and candidates are few enough to copy."""
        return max(BLOCK_CELLS // max(self.code.n_classifiers, self.code.n_labels), 8)

    def parts(self) -> Iterator[tuple[Restriction, "Problem"]]:
        """Yield problems without candidates that between them hold each sample once.

        Each comes with its place in this one. A part may have a single label.
        """
        code = self.code
        if self.candidates is None and self.size:
            labels, columns = np.arange(code.n_labels), np.arange(code.n_classifiers)
            rows = np.arange(self.size)
            yield Restriction(code, rows, labels[None], columns[None]), self
            return
        arrange = arrangement(code._structure, self.rule.is_symmetric)
        for start in range(0, self.size, self._block_size):
            block = slice(start, min(start + self._block_size, self.size))
            batch = self.batch(block)
            for place in arrange(self.masks(block)):
                part = self._restricted(batch, place, start)
                yield place._replace(rows=start + place.rows), part

    def _restricted(self, batch: Batch, place: Restriction, start: int) -> "Problem":
        """Gather a part from the batch whose first sample is ``start``."""
        rule, is_present = self.rule, place.columns != ABSENT
        if not rule.is_symmetric:
            try:
                rule = rule.restrict(place.labels[0], place.columns[0].clip(0))
            except Infeasible:
                fault = (
                    "leave no probabilities that satisfy the constraints. Add a "
                    "candidate, or loosen the constraints."
                )
                sample = start + int(place.rows[0])
                raise CellError("candidates", fault, sample) from None
        values, logits, weights = place.by_classifier(batch.values), self.logits, None
        if not batch.is_unweighted or not is_present.all():
            weights = place.by_classifier(batch.w[:, 0]) * is_present
        if place.flipped is not None:
            values, logits = values if logits else to_logits(values), True
            values = np.where(place.flipped, -values, values)
        # What was rounding error in half precision would now count as out of range.
        values = values if logits else values.clip(0, 1)
        return Problem(values, place.code, rule, logits, weights)

    @contextmanager
    def naming_cells(
        self, name_sample: Callable[[int], str], columns: Sequence[object] | None = None
    ) -> Iterator[None]:
        """Restate a bad value's place with the user's own names."""
        try:
            yield
        except CellError as error:
            names: Sequence[object] = self.code.names
            if columns and isinstance(columns[0], str):
                names = columns
            message = error.describe(
                name_sample(error.sample), names[error.column or 0]
            )
            raise ValueError(message) from None


def check_options(rule: Rule, logits: object, weighted: bool) -> None:
    """Refuse weights for a rule that has no use for them, and a doubtful ``logits``."""
    check_flag("logits", logits)
    if weighted and not rule.takes_weights:
        raise ValueError(
            f"{option('rule', rule.name)} takes no weights. Leave them out, or use a "
            "rule that does, such as 'kl' or 'quadratic'."
        )
