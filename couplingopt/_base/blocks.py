"""The one way to work through rows a block at a time, in threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from numbers import Integral


def count_threads(n_jobs: object) -> int:
    """Read ``n_jobs`` as scikit-learn does."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(
            f"n_jobs must be None, a count of threads, or -1 for all; got {n_jobs!r}."
        )
    if int(n_jobs) > 0:
        return int(n_jobs)
    from joblib import cpu_count

    return max(cpu_count() + 1 + int(n_jobs), 1)


def for_each_chunk(
    work: Callable[[int, int], object], n: int, size: int, n_threads: int = 1
) -> None:
    """Call ``work(start, stop)`` over all n rows. Ctrl-C is heard between blocks."""
    starts = range(0, n, size)
    if n_threads == 1 or len(starts) == 1:
        for start in starts:
            work(start, min(start + size, n))
        return
    # The context carries the call's back end into the threads.
    context = copy_context()

    def run(start: int) -> None:
        context.copy().run(work, start, min(start + size, n))

    # A pool per call leaves no thread behind for a fork to lose.
    pool = ThreadPoolExecutor(n_threads)
    try:
        for _ in pool.map(run, starts):
            pass
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
