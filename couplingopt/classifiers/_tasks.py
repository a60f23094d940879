"""Independent fits, run through joblib."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm


def run_tasks(
    function: Callable[..., Any],
    arguments: Sequence[tuple[Any, ...]],
    *,
    n_jobs: int | None,
    verbose: int = 0,
    prefer: str | None = None,
) -> Iterator[Any]:
    """Yield ``function(*each)`` in order, with a progress bar if ``verbose``."""
    try:
        parallel = Parallel(n_jobs=n_jobs, prefer=prefer, return_as="generator")
    except ValueError:  # the active backend can only return everything at once
        parallel = Parallel(n_jobs=n_jobs, prefer=prefer)
    results = parallel(delayed(function)(*each) for each in arguments)
    if verbose:
        results = tqdm(results, total=len(arguments), desc="Fitting", unit="model")
    yield from results
