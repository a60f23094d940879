"""The scores that a calibration learns from, and how much each row counts."""

from dataclasses import dataclass, replace

import numpy as np

from .._base.arrays import Floats, Indices

# A label of n rows keeps an effective size of this many times √n, or n/2 if less.
_KEPT_PER_ROOT = 3.0


@dataclass(frozen=True)
class HeldOut:
    """Scores from models that never saw the scored rows.

    Attributes
    ----------
    scores : ndarray of shape (n, M)
        A positive score favours the classifier's +1 side.
    y : ndarray of shape (n,)
        Each row's label, as a column of the code.
    weight : ndarray of shape (n,)
        Row weights. They sum to the effective number of distinct rows, whatever the
        scale of the user's weights and however often a row is repeated.
    rows : ndarray of shape (n,)
        Each row's position in the training data; for a copy, its original's.
    """

    scores: Floats
    y: Indices
    weight: Floats
    rows: Indices

    def label_rows(self, n_labels: int) -> Indices:
        """Return how many distinct rows each label has."""
        _, first = np.unique(self.rows, return_index=True)
        return np.bincount(self.y[first], minlength=n_labels)

    def unweighted(self) -> "HeldOut":
        """Return the same rows with each counted once, however weighted or copied."""
        return replace(self, weight=1 / np.bincount(self.rows)[self.rows])


def weigh_rows(
    scores: Floats,
    rows: Indices,
    y: Indices,
    weight: Floats | None,
    copies: Indices | None = None,
) -> HeldOut:
    """Attach labels and weights to the ``scores`` of the training set's ``rows``.

    A row that is scored twice counts once. ``copies`` names each training row's
    original, which counts as one row with the weight of all its copies.
    """
    if copies is not None:
        # Copies that differ in their label stay apart.
        _, first, kind = np.unique(
            copies * (y.max() + 2) + y, return_index=True, return_inverse=True
        )
        relative = None if weight is None else weight / weight.max()
        rows, weight = first[kind[rows]], np.bincount(first[kind], relative, len(y))
    distinct, position, repeats = np.unique(
        rows, return_inverse=True, return_counts=True
    )
    share = np.ones(len(distinct))
    if weight is not None and len(rows):
        share = weight[distinct] / weight[distinct].max()
        for label in np.unique(y[distinct]):
            own = y[distinct] == label
            share[own] = _capped(share[own])
        share /= share.max()
        # Kish's effective sample size, so that priors weigh the same at any scale.
        share *= share.sum() / (share @ share)
    return HeldOut(scores, y[rows], (share / repeats)[position], rows)


def _capped(weight: Floats) -> Floats:
    """Lower one label's largest weights until they no longer drown out its others."""
    size = len(weight)
    wanted = min(_KEPT_PER_ROOT * np.sqrt(size), size / 2)
    ordered = np.sort(weight).clip(np.finfo(float).tiny)
    # The effective size with each weight in turn as the cap, in logs against underflow.
    logs, above = np.log(ordered), np.arange(size)[::-1]
    total = np.exp(np.logaddexp.accumulate(logs) - logs) + above
    squares = np.exp(np.logaddexp.accumulate(2 * logs) - 2 * logs) + above
    cap = ordered[np.flatnonzero(total**2 / squares >= wanted)[-1]]
    return weight.clip(ordered[0], cap)
