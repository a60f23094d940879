"""A problem in plain arrays, and its parts: the samples that are solved together."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.arrays import Floats, Indices, Mask
from .._codes.code import Code
from .._declared.constrained import Constrained
from .._declared.constraints import Constraints, Infeasible
from .._engine.batch import Batch, batch_size
from .._engine.named_rules import RULES
from .._engine.plan import identified
from .._engine.rule import Objective, Rule
from .arrays import CellError, Rows, Samples
from .layouts import ABSENT, BLOCK_CELLS, Layout, arrangement, to_logits


class SampleError(CellError):
    """A fault of a whole sample."""

    def describe(self, sample: str, classifier: object) -> str:
        """Return the message, with this name for the sample."""
        return f"The {self.what} at {sample} {self.fault}"


class Restricted(NamedTuple):
    """Some samples, as a problem on their candidates alone."""

    rows: Indices
    layout: Layout
    rule: Rule
    samples: Samples | None

    def by_label(self, whole: Floats) -> Floats:
        """Select these samples' candidates from an (n, K) array."""
        return whole[self.rows[:, None], self.layout.labels]

    def possible(self) -> Indices:
        """Return the (n or 1, k) candidates, less any that constraints force to 0."""
        constraints, labels = self.rule.constraints, self.layout.labels
        return labels if constraints is None else labels[:, constraints.linear.support]

    def by_classifier(self, whole: Floats) -> Floats:
        """Select these samples' classifiers from an (n, M) array."""
        return whole[self.rows[:, None], self.layout.columns]

    def put_by_label(self, whole: NDArray[np.generic], own: ArrayLike) -> None:
        """Store a number for each of these samples' candidates."""
        whole[self.rows[:, None], self.layout.labels] = own

    def put_by_logit(self, whole: Floats, own: Floats) -> None:
        """Store numbers that change sign with their classifiers' direction."""
        if self.layout.flipped is not None:
            own = np.where(self.layout.flipped, -own, own)
        columns = np.broadcast_to(self.layout.columns, own.shape)
        present = columns != ABSENT
        whole[self.rows[present.nonzero()[0]], columns[present]] = own[present]


@dataclass(frozen=True)
class Instance:
    """A problem in plain arrays. ``candidates`` broadcasts against the samples."""

    code: Code
    rule: Rule
    samples: Samples
    candidates: NDArray[np.generic] | None = None

    def masks(self, start: int, stop: int) -> Mask:
        """Return those samples' candidates as (n, K), after checking them."""
        shape = stop - start, self.code.n_labels
        if self.candidates is None:
            return np.ones(shape, dtype=bool)
        masks = Rows(self.candidates, self.samples.shape).read(start, stop)
        if (stray := (masks != 0) & (masks != 1)).any():
            row, column = np.argwhere(stray)[0].tolist()
            fault = (
                f"hold {masks[row, column]:g} for the label "
                f"{self.code.labels[column]!r}. Give True or False for every label."
            )
            raise SampleError("candidates", fault, start + row, 0)
        if not (filled := masks.any(axis=1)).all():
            fault = "are all False. Give each sample at least one, or leave it out."
            raise SampleError("candidates", fault, start + int(filled.argmin()), 0)
        return np.broadcast_to(masks > 0, shape)

    def blocks(self) -> Iterator[tuple[int, int]]:
        """Yield the bounds of blocks of samples that are small enough to copy."""
        width = max(self.code.n_classifiers, self.code.n_labels)
        step, size = max(BLOCK_CELLS // width, 8), self.samples.size
        return ((start, min(start + step, size)) for start in range(0, size, step))

    def parts(self) -> Iterator[Restricted]:
        """Yield problems that between them hold each sample once."""
        code, samples = self.code, self.samples
        if self.candidates is None:
            labels, columns = np.arange(code.n_labels), np.arange(code.n_classifiers)
            layout = Layout(code, labels[None], columns[None])
            yield Restricted(np.arange(samples.size), layout, self.rule, samples)
            return
        arrange = arrangement(code._structure, self.rule.is_symmetric)
        for start, stop in self.blocks():
            batch, masks = samples.batch(start, stop), self.masks(start, stop)
            for rows, layout in arrange(masks):
                rule = self._rule_for(layout, start + int(rows[0]))
                yield Restricted(
                    start + rows, layout, rule, _gather(batch, rows, layout)
                )

    def _rule_for(self, layout: Layout, sample: int) -> Rule:
        if self.rule.is_symmetric:
            return self.rule
        try:
            return self.rule.restrict(layout.labels[0], layout.columns[0].clip(0))
        except Infeasible:
            fault = (
                "leave no probabilities that satisfy the constraints. Add a candidate, "
                "or loosen the constraints."
            )
            raise SampleError("candidates", fault, sample, 0) from None


def batches(samples: Samples) -> Iterator[tuple[slice, Batch]]:
    """Yield the samples a batch at a time, each with its place."""
    step = batch_size(samples.structure)
    for start in range(0, samples.size, step):
        stop = min(start + step, samples.size)
        yield slice(start, stop), samples.batch(start, stop)


def data_decide(batch: Batch, constraints: Constraints | None = None) -> Mask:
    """Tell in which samples the predictions would determine p without a prior.

    They need not speak of a label that the constraints force to zero.
    """
    plain = RULES["kl"]
    assert isinstance(plain, Objective)
    rule = plain if constraints is None else Constrained(plain, constraints)
    known = False if rule.confounded(batch.structure) else identified(rule, batch)
    return np.broadcast_to(True if known is None else known, len(batch))


def _gather(batch: Batch, rows: Indices, layout: Layout) -> Samples | None:
    if layout.code is None:
        return None
    values, logits = batch.values[rows[:, None], layout.columns], batch.logits
    weights = None
    if not batch.is_unweighted or (layout.columns == ABSENT).any():
        weights = batch.w[rows[:, None], 0, layout.columns] * (layout.columns != ABSENT)
    if layout.flipped is not None:
        values, logits = values if logits else to_logits(values), True
        values = np.where(layout.flipped, -values, values)
    # What was rounding error in half precision would now count as out of range.
    values = values if logits else values.clip(0, 1)
    return Samples(layout.code._structure, values, logits, weights)
