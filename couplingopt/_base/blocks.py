"""The one way to work through rows a block at a time, in threads."""

from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import partial
from numbers import Integral

import numpy as np

from .arrays import Mask

# Within the runner's threads: one boolean, set once nobody waits for their work.
_stop: ContextVar[Mask | None] = ContextVar("stop", default=None)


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
    _in_threads([partial(work, i, min(i + size, n)) for i in starts], n_threads)


def interruptibly(work: Callable[[Mask], object]) -> None:
    """Call ``work(stop)``, which is compiled and so cannot hear Ctrl-C by itself.

    It must return soon after ``stop[0]`` turns true, and may leave its work undone.
    """
    stop = _stop.get()
    if stop is None:
        _in_threads([partial(interruptibly, work)], 1)
        return
    work(stop)
    check_not_abandoned()


def _in_threads(tasks: list[Callable[[], object]], n_threads: int) -> None:
    # The context carries the call's back end into the threads, and the flag.
    context, stop = copy_context(), np.zeros(1, dtype=bool)
    context.run(_stop.set, stop)
    # A pool per call leaves no thread behind for a fork to lose.
    pool = ThreadPoolExecutor(n_threads)
    try:
        for _ in pool.map(lambda task: context.copy().run(task), tasks):
            pass
    finally:
        stop[0] = True
        pool.shutdown(wait=False, cancel_futures=True)


def check_not_abandoned() -> None:
    """End a long task in a thread whose caller has given up on it."""
    if (stop := _stop.get()) is not None and stop[0]:
        raise CancelledError
