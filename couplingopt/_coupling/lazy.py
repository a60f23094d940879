"""Coupling a dask array, block by block."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._codes.code import Code
from .._solvers.chunks import CellError, Samples
from .._solvers.driver import Plan, make_plan, run_plan
from .._solvers.outcome import Solution

_N_FIGURES = 4


def solve_lazily(
    plan: Plan,
    values: Any,
    logits: bool,
    weights: Any,
    start: Any,
    dims: tuple[Hashable, ...],
) -> Solution:
    """Return a solution of dask arrays, chunked as the samples are."""
    import dask.array as da

    values = da.asarray(values)
    values = values.rechunk({values.ndim - 1: -1})
    sample_chunks, size = values.chunks[:-1], plan.code.n_labels

    def alongside(array: Any) -> Any:
        """Chunk per-sample numbers as the samples are; one shared row needs nothing."""
        if array is None or array.size == array.shape[-1]:
            return array if array is None else np.asarray(array).ravel()
        shape = (*values.shape[:-1], array.shape[-1])
        return da.broadcast_to(da.asarray(array), shape).rechunk((*sample_chunks, -1))

    # One array holds every variable, so that each block is solved once.
    packed = da.map_blocks(
        _solve_block,
        values,
        alongside(weights),
        alongside(start),
        code=plan.code,
        choices=(plan.rule, plan.solver.name, *plan.settings, plan.n_threads),
        logits=logits,
        dims=dims,
        chunks=(*sample_chunks, (size + _N_FIGURES,)),
        meta=np.empty((0,) * values.ndim),
    )
    loss, gap, n_iter, status = (packed[..., size + i] for i in range(_N_FIGURES))
    return Solution(
        packed[..., :size], loss, gap, n_iter.astype(np.int32), status.astype(np.int8)
    )


def _solve_block(
    values: Any,
    weights: Any,
    start: Any,
    *,
    code: Code,
    choices: tuple[Any, ...],
    logits: bool,
    dims: tuple[Hashable, ...],
    block_info: Any,
) -> Any:
    samples = Samples(code._structure, values, logits, weights)
    try:
        solution = run_plan(make_plan(code, *choices), samples, start)
    except CellError as error:
        corner = [low for low, _ in block_info[0]["array-location"][:-1]]
        position = np.add(np.unravel_index(error.sample, samples.shape), corner)
        place = ", ".join(f"{d} {i}" for d, i in zip(dims, position, strict=True))
        raise ValueError(
            error.describe(f"position {place}", code.names[error.column])
        ) from None
    figures = solution.loss, solution.gap, solution.n_iter, solution.status
    packed = np.column_stack([solution.probability, *figures])
    return packed.reshape(*samples.shape, packed.shape[-1])
