"""Coupling a dask array, block by block."""

import math
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._base.arrays import Floats
from .._codes.code import Code
from .._engine.plan import Plan
from .._engine.solution import Solution
from .._jit.backend import Backend, using
from .arrays import CellError, Samples
from .candidates import Instance
from .solving import CANDIDATES_CURE, Options, solve
from .tables import Numbers

_N_FIGURES = 4


def solve_lazily(
    plan: Plan,
    code: Code,
    backend: Backend,
    options: Options,
    values: Numbers,
    logits: bool,
    dims: tuple[Hashable, ...],
    *,
    weights: Numbers | None,
    candidates: Numbers | None,
    start: Floats | None,
) -> Solution:
    """Return a solution of dask arrays, chunked as the samples are."""
    import dask.array as da

    values = da.asarray(values)
    values = values.rechunk({values.ndim - 1: -1})
    sample_chunks, size = values.chunks[:-1], code.n_labels

    def alongside(array: Numbers | None) -> Numbers | None:
        """Chunk per-sample numbers as the samples are; one shared row needs nothing."""
        if array is None or math.prod(array.shape[:-1]) == 1:
            return array if array is None else np.asarray(array).ravel()
        shape = (*values.shape[:-1], array.shape[-1])
        return da.broadcast_to(da.asarray(array), shape).rechunk((*sample_chunks, -1))

    # One array holds every variable, so that each block is solved once.
    packed = da.map_blocks(
        partial(_solve_block, plan, code, backend, options, logits, dims),
        values,
        alongside(weights),
        alongside(candidates),
        alongside(start),
        chunks=(*sample_chunks, (size + _N_FIGURES,)),
        meta=np.empty((0,) * values.ndim),
    )
    loss, gap, n_iter, status = (packed[..., size + i] for i in range(_N_FIGURES))
    return Solution(
        packed[..., :size], loss, gap, n_iter.astype(np.int32), status.astype(np.int8)
    )


def _solve_block(
    plan: Plan,
    code: Code,
    backend: Backend,
    options: Options,
    logits: bool,
    dims: tuple[Hashable, ...],
    values: Floats,
    weights: Floats | None,
    candidates: Floats | None,
    start: Floats | None,
    block_info: Mapping[int, Mapping[str, Any]],
) -> Floats:
    samples = Samples(code._structure, values, logits, weights)

    def describe(sample: int) -> str:
        corner = [low for low, _ in block_info[0]["array-location"][:-1]]
        position = np.add(np.unravel_index(sample, samples.shape), corner)
        place = ", ".join(f"{d} {i}" for d, i in zip(dims, position, strict=True))
        return f"position {place}"

    try:
        instance = Instance(code, plan.rule, samples, candidates)
        with using(backend):
            solution, guesses = solve(instance, plan, options, start)
    except CellError as error:
        raise ValueError(
            error.describe(describe(error.sample), code.names[error.column])
        ) from None
    if guesses.count:
        labels = [code.labels[label] for label in guesses.labels]
        guesses.warn(samples.size, describe(guesses.first), labels, CANDIDATES_CURE, 1)
    figures = solution.loss, solution.gap, solution.n_iter, solution.status
    packed = np.column_stack([solution.probability, *figures])
    return packed.reshape(*samples.shape, packed.shape[-1])
