"""Independent fits, run through joblib and open to Ctrl-C."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from itertools import starmap
from typing import Any

from joblib import effective_n_jobs
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed


def run_tasks(
    function: Callable[..., Any],
    arguments: Sequence[tuple[Any, ...]],
    *,
    n_jobs: int | None,
    verbose: int = 0,
    prefer: str | None = None,
) -> Iterator[Any]:
    """Yield ``function(*each)`` in order, with a progress bar if ``verbose``."""
    results: Iterable[Any]
    if effective_n_jobs(n_jobs) == 1:
        # scikit-learn's Parallel resets the warning filters, under other threads too.
        results = starmap(function, arguments)
    else:
        try:
            parallel = Parallel(n_jobs=n_jobs, prefer=prefer, return_as="generator")
        except ValueError:  # the active backend can only return everything at once
            parallel = Parallel(n_jobs=n_jobs, prefer=prefer)
        results = parallel(delayed(function)(*each) for each in arguments)
    if verbose:
        from tqdm.auto import tqdm

        results = tqdm(results, total=len(arguments), desc="Fitting", unit="model")
    yield from results


def interruptibly(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call compiled code that ignores signals, and still answer Ctrl-C at once.

    The call runs in a thread of its own. If interrupted it finishes there unseen,
    and does not hold up the interpreter's exit.
    """
    if threading.current_thread() is not threading.main_thread():
        return function(*args, **kwargs)
    outcome: Future[Any] = Future()
    config = get_config()

    def run() -> None:
        try:
            with config_context(**config):
                outcome.set_result(function(*args, **kwargs))
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=copy_context().run, args=(run,), daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)  # on Windows, an endless wait is deaf to signals
    return outcome.result()
