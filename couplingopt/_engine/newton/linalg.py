"""One small linear system for each sample: its assembly, and two ways to solve it.

One is Cholesky's. The other is for a graph's Laplacian whose conductances span many
magnitudes. Saturated predictions leave clusters of labels joined by conductances near
1e-16, and a Cholesky solve loses those links against the rounding error inside the
clusters. Eliminating one node at a time (the star-mesh transform) never subtracts on
the diagonal, and carrying the right-hand side as flows along edges, not as totals at
nodes, keeps the weak links' flows accurate too.

Edge (i, j) with j < i is stored at [:, i, j], and the rest of a table is ignored. Its
flow adds to the gradient at i, and is taken from the gradient at j.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dpotrs, dtrtrs

from ..._base.arrays import Floats

# From this many labels on, a LAPACK call per sample beats a NumPy call per label.
_LAPACK_LABELS = 12
# Cholesky loses this many times the rounding error, which Newton's next step mends.
_MOST_CANCELLATION = 1e3


def solve_symmetric(matrices: Floats, right: Floats) -> Floats:
    """Solve (n, K, K) systems for right-hand sides of shape (n or 1, K, ...).

    A negative pivot changes sign, so that Newton's step descends where the loss curves
    downward, and stays exact elsewhere.
    """
    solution, indefinite = np.empty((len(matrices), *right.shape[1:])), []
    for sample in range(len(matrices)):
        # The transpose is in LAPACK's order.
        own = right[sample % len(right)]
        _, solution[sample], failed = dposv(matrices[sample].T, own, 1)
        if failed:
            indefinite.append(sample)
    if indefinite:
        factors = _factorise_indefinite(matrices[indefinite])
        for sample, factor in zip(indefinite, factors, strict=True):
            solution[sample] = dpotrs(factor.T, right[sample % len(right)])[0]
    return solution


@np.errstate(all="ignore")
def _factorise_indefinite(matrices: Floats) -> Floats:
    """Overwrite the lower triangles with factors, taking each pivot as positive."""
    for j in range(matrices.shape[1]):
        earlier = matrices[:, j:, :j] @ matrices[:, j, :j, None]
        column = matrices[:, j:, j] - earlier[:, :, 0]
        root = np.sqrt(np.abs(column[:, :1]))
        matrices[:, j:, j] = column / root
        matrices[:, j, j] = root[:, 0]
    return matrices


def damped(move: Floats) -> Floats:
    """Let a move grow only logarithmically past 1, as suits an exponential tail."""
    length = np.abs(move)
    return np.copysign(np.minimum(length, 1.0 + np.log(np.maximum(length, 1.0))), move)


class LaplacianStep(NamedTuple):
    """A step (n, K), the fall in loss per unit of it, and its longest undamped move."""

    step: Floats
    descent: Floats
    longest: Floats


def newton_step(conductance: Floats, flow: Floats) -> LaplacianStep:
    """Solve Laplacian · step = −gradient, overwriting both (n, K, K) inputs.

    A node's move relative to its neighbours grows only logarithmically past 1.
    Where the loss curves downward, the move is turned round to descend.
    """
    n, size = flow.shape[:2]
    if size < _LAPACK_LABELS:
        return _star_mesh(conductance, flow)
    result, hard = LaplacianStep(np.zeros((n, size)), np.empty(n), np.empty(n)), []
    for sample in range(n):
        if (easy := _cholesky(conductance[sample], flow[sample])) is None:
            hard.append(sample)
        else:
            result.step[sample], result.descent[sample], result.longest[sample] = easy
    if hard:
        careful = _star_mesh(conductance[hard], flow[hard])
        result.step[hard], result.descent[hard], result.longest[hard] = careful
    return result


def _moves(degree: Floats, outflow: Floats) -> LaplacianStep:
    """Return each node's move relative to the nodes that outlast it."""
    move = -outflow / np.abs(degree)
    longest = np.abs(move).max(axis=-1)
    move = damped(move)
    return LaplacianStep(move, -(move * outflow).sum(axis=-1), longest)


def _eliminate(conductance: Floats, flow: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each node's shares of its links to earlier ones, degree and outflow."""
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
    return share, degree, outflow


def _star_mesh(conductance: Floats, flow: Floats) -> LaplacianStep:
    share, degree, outflow = _eliminate(conductance, flow)
    move, descent, longest = _moves(degree, outflow)
    step = np.zeros(flow.shape[:2])
    for k in range(1, flow.shape[1]):
        step[:, k] = move[:, k - 1] + np.vecdot(share[:, k, :k], step[:, :k])
    return LaplacianStep(step, descent, longest)


def exchange(p: Floats, counts: Floats) -> Floats:
    """Return the flows whose totals are the gradient of −Σ counts·log p."""
    shared = p[:, :, None] * counts[..., None, :]
    return shared - shared.swapaxes(1, 2)


def step_differences(conductance: Floats, flow: Floats) -> Floats:
    """Return step_i − step_j as (n, K, K), overwriting both inputs.

    A weak link moves a whole cluster so far that, in the step itself, the differences
    within the cluster would be lost to rounding.
    """
    share, degree, outflow = _eliminate(conductance, flow)
    move, table = -outflow / np.abs(degree), np.zeros(flow.shape)
    for k in range(1, flow.shape[1]):
        own = move[:, k - 1, None] - np.vecdot(table[:, :k, :k], share[:, k, None, :k])
        table[:, k, :k], table[:, :k, k] = own, -own
    return table


def _cholesky(conductance: Floats, flow: Floats) -> LaplacianStep | None:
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
    move, descent, longest = _moves(root * root, outflow)
    step = dtrtrs(factor, move * root, 1, 1)[0]
    return LaplacianStep(np.append(step, 0.0)[::-1], descent, longest)
