"""Solving with a graph's Laplacian when its conductances span many magnitudes.

Saturated predictions leave clusters of labels joined by conductances near 1e-16. A
Cholesky solve loses those links against the rounding error inside the clusters.
Eliminating one node at a time (the star-mesh transform) never subtracts on the
diagonal, and carrying the right-hand side as flows along edges, not as totals at
nodes, keeps the weak links' flows accurate too.

Edge (i, j) with j < i is stored at ``edge_start(i) + j``. Its flow adds to the
gradient at i, and is taken from the gradient at j.
"""

from ..._jit.compilation import helper, inlined
from ..._jit.elementary import log
from ..._jit.lanes import LaneArray, Lanes, full, where


@inlined
def edge_start(node: int) -> int:
    """Return where a node's edges to the earlier nodes begin."""
    return node * (node - 1) >> 1


@helper
def newton_step(
    conductance: LaneArray, flow: LaneArray, size: int, damped: bool, step: LaneArray
) -> tuple[Lanes, Lanes]:
    """Solve Laplacian · step = −gradient, overwriting both inputs.

    If ``damped``, a node's move relative to its neighbours grows only
    logarithmically past 1, which is right on the logistic's tails and still descends.

    Where the loss curves downward, the move is turned round so that it descends too.

    Returns the fall in loss per unit of step, and the longest undamped relative move.
    """
    descent, longest = full(0.0), full(0.0)
    for k in range(size - 1, 0, -1):
        own = edge_start(k)
        degree, outflow = full(0.0), full(0.0)
        for j in range(k):
            degree += conductance[own + j]
            outflow += flow[own + j]
        inverse = 1.0 / degree
        move = -outflow * abs(inverse)
        longest = max(abs(move), longest)
        if damped:
            length = where(abs(move) > 1.0, 1.0 + log(abs(move)), abs(move))
            move = where(move < 0.0, -length, length)
        step[k] = move
        descent -= move * outflow
        for i in range(k):
            other, link, along = edge_start(i), conductance[own + i], flow[own + i]
            conductance[own + i] = share = link * inverse
            for j in range(i):
                conductance[other + j] += link * conductance[own + j]
                flow[other + j] += share * flow[own + j] - conductance[own + j] * along
    step[0] = 0.0
    for k in range(1, size):
        move = step[k]
        for j in range(k):
            move += conductance[edge_start(k) + j] * step[j]
        step[k] = move
    return descent, longest
