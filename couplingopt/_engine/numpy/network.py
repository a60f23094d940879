"""Solving with a graph's Laplacian when its conductances span many magnitudes.

Saturated predictions leave clusters of labels joined by conductances near 1e-16. A
Cholesky solve loses those links against the rounding error inside the clusters.
Eliminating one node at a time (the star-mesh transform) never subtracts on the
diagonal, and carrying the right-hand side as flows along edges, not as totals at
nodes, keeps the weak links' flows accurate too.

Edge (i, j) with j < i is stored at [:, i, j], and the rest of a table is ignored. Its
flow adds to the gradient at i, and is taken from the gradient at j.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from ..._base.arrays import Floats
from .common import damped

# From this many labels on, a LAPACK call per sample beats a NumPy call per label.
_LAPACK_LABELS = 12
# Cholesky loses this many times the rounding error, which Newton's next step mends.
_MOST_CANCELLATION = 1e3


class Step(NamedTuple):
    """A step (n, K), the fall in loss per unit of it, and its longest undamped move."""

    step: Floats
    descent: Floats
    longest: Floats


def newton_step(conductance: Floats, flow: Floats, damp: bool) -> Step:
    """Solve Laplacian · step = −gradient, overwriting both (n, K, K) inputs.

    With ``damp``, a node's move relative to its neighbours grows only logarithmically
    past 1. Where the loss curves downward, the move is turned round to descend.
    """
    n, size = flow.shape[:2]
    if size < _LAPACK_LABELS:
        return _star_mesh(conductance, flow, damp)
    result, hard = Step(np.zeros((n, size)), np.empty(n), np.empty(n)), []
    for sample in range(n):
        if (easy := _cholesky(conductance[sample], flow[sample], damp)) is None:
            hard.append(sample)
        else:
            result.step[sample], result.descent[sample], result.longest[sample] = easy
    if hard:
        careful = _star_mesh(conductance[hard], flow[hard], damp)
        result.step[hard], result.descent[hard], result.longest[hard] = careful
    return result


def _moves(degree: Floats, outflow: Floats, damp: bool) -> Step:
    """Return each node's move relative to the nodes that outlast it."""
    move = -outflow / np.abs(degree)
    longest = np.abs(move).max(axis=-1)
    move = damped(move) if damp else move
    return Step(move, -(move * outflow).sum(axis=-1), longest)


def _star_mesh(conductance: Floats, flow: Floats, damp: bool) -> Step:
    n, size = flow.shape[:2]
    share, (degree, outflow) = np.empty(flow.shape), np.empty((2, n, size - 1))
    for k in range(size - 1, 0, -1):
        links, flows = conductance[:, k, None, :k], flow[:, k, None, :k]
        if k < size - 1:  # collect what the nodes already eliminated passed on
            passed = share[:, k + 1 :, :k]
            links += conductance[:, None, k + 1 :, k] @ passed
            flows += share[:, None, k + 1 :, k] @ flow[:, k + 1 :, :k]
            flows -= flow[:, None, k + 1 :, k] @ passed
        np.add.reduce(links[:, 0], axis=1, out=degree[:, k - 1])
        np.add.reduce(flows[:, 0], axis=1, out=outflow[:, k - 1])
        np.divide(links[:, 0], degree[:, k - 1, None], out=share[:, k, :k])
    move, descent, longest = _moves(degree, outflow, damp)
    step = np.zeros((n, size))
    for k in range(1, size):
        step[:, k] = move[:, k - 1] + np.vecdot(share[:, k, :k], step[:, :k])
    return Step(step, descent, longest)


def _cholesky(conductance: Floats, flow: Floats, damp: bool) -> Step | None:
    """Do one sample's elimination with LAPACK; None if that would lose a weak link."""
    below = np.tri(len(flow), k=-1, dtype=bool)
    links, flows = np.where(below, conductance, 0.0), np.where(below, flow, 0.0)
    # LAPACK eliminates from the first node on, and node 0 is held still.
    totals = (links.sum(axis=1) + links.sum(axis=0))[:0:-1]
    gradient = (flows.sum(axis=1) - flows.sum(axis=0))[:0:-1]
    laplacian = -links[:0:-1, :0:-1]
    np.fill_diagonal(laplacian, totals)
    factor, failed = dpotrf(laplacian.T, 1, 0, 1)
    root = factor.diagonal()
    if failed or not (totals <= _MOST_CANCELLATION * root * root).all():
        return None
    outflow = dtrtrs(factor, gradient, 1)[0] * root
    move, descent, longest = _moves(root * root, outflow, damp)
    step = dtrtrs(factor, move * root, 1, 1)[0]
    return Step(np.append(step, 0.0)[::-1], descent, longest)
