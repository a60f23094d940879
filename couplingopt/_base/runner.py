"""The one runner: work in threads or in joblib's workers, always open to Ctrl-C.

Python hears Ctrl-C only in its main thread, and only between calls. So long calls run
in other threads while the main one waits. Those threads share a flag, which is set
once nobody waits for them any more.
"""

import io
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from contextvars import Context, ContextVar, copy_context
from itertools import starmap
from numbers import Integral
from typing import Any

import numpy as np

from .arrays import Mask
from .messages import worded

Advance = Callable[[float], None]

# On Windows, an endless wait is deaf to signals.
_POLL_SECONDS = 0.05

# Within the runner's threads: the flag, as one boolean that a kernel can read.
_stop: ContextVar[Mask | None] = ContextVar("stop", default=None)


def count_threads(n_jobs: object) -> int:
    """Read ``n_jobs`` as scikit-learn does."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(
            worded(python="n_jobs must be None, ", command="--jobs must be ")
            + f"a count of threads, or -1 for all; got {n_jobs!r}."
        )
    if int(n_jobs) > 0:
        return int(n_jobs)
    from joblib import cpu_count

    return max(cpu_count() + 1 + int(n_jobs), 1)


def for_each_block(
    work: Callable[[int, int], object], n: int, size: int, n_threads: int = 1
) -> None:
    """Call ``work(start, stop)`` over all n rows. Ctrl-C is heard between blocks."""
    blocks = [(start, min(start + size, n)) for start in range(0, n, size)]
    if n_threads == 1 or len(blocks) == 1:
        for block in blocks:
            work(*block)
        return
    # A pool per call leaves no thread behind for a fork to lose.
    pool = ThreadPoolExecutor(n_threads)
    try:
        with _waiting() as context:
            list(pool.map(lambda block: context.copy().run(work, *block), blocks))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def interruptibly(work: Callable[[Mask], object]) -> None:
    """Call ``work(stop)``, which is compiled and so cannot hear Ctrl-C by itself.

    It should return soon after ``stop[0]`` turns true, and may leave its work undone.
    Work that cannot look finishes unseen, and does not hold up the interpreter's exit.
    """
    if (stop := _stop.get()) is not None:
        work(stop)
        check_not_abandoned()
        return
    ending: Future[None] = Future()

    def run() -> None:
        try:
            interruptibly(work)
            ending.set_result(None)
        except BaseException as error:
            ending.set_exception(error)

    with _waiting() as context:
        thread = threading.Thread(target=context.run, args=(run,), daemon=True)
        thread.start()
        while thread.is_alive():
            thread.join(_POLL_SECONDS)
    ending.result()


@contextmanager
def _waiting() -> Iterator[Context]:
    """Yield the context for threads: the call's back end, and a flag set on exit."""
    context, stop = copy_context(), np.zeros(1, dtype=bool)
    context.run(_stop.set, stop)
    try:
        yield context
    finally:
        stop[0] = True


def check_not_abandoned() -> None:
    """End a long task in a thread whose caller has given up on it."""
    if (stop := _stop.get()) is not None and stop[0]:
        raise CancelledError


@contextmanager
def progress(total: float, verbose: int) -> Iterator[Advance]:
    """Yield what adds to the work done, for a bar that is shown if ``verbose``."""
    if not verbose:
        yield lambda amount: None
        return
    from tqdm.auto import tqdm

    form = "{l_bar}{bar}| {n:.0f}/{total} [{elapsed}<{remaining}]"
    with tqdm(
        desc="Fitting", total=total, bar_format=form, miniters=0, smoothing=0
    ) as bar:

        def advance(amount: float) -> None:
            with bar.get_lock():
                bar.update(min(amount, total - bar.n))

        yield advance
        advance(total)


def run_tasks(
    function: Callable[..., Any],
    arguments: Sequence[tuple[Any, ...]],
    *,
    n_jobs: int | None,
    verbose: int = 0,
    prefer: str | None = None,
) -> Iterator[Any]:
    """Yield ``function(*each)`` in order, with a progress bar if ``verbose``."""
    from joblib import effective_n_jobs
    from sklearn.utils.parallel import Parallel, delayed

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
    with progress(len(arguments), verbose) as advance:
        for result in results:
            advance(1)
            yield result


def keeping_ctrl_c(solve: Callable[[], object]) -> None:
    """Call SCS's ``solve``. On Ctrl-C, stop it quietly and let Python have the signal.

    While SCS runs, its own handler is in place. At best it then stops and prints a
    failure; while it sets up or finishes, it drops the signal altogether.
    """
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(
        handler
    ):
        solve()
        return
    pressed: list[object] = []
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            if sys.platform == "linux":
                signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
                _in_watched_thread(solve, pressed)
            else:
                solve()
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed or "interrupted" in printed.getvalue():
            signal.raise_signal(signal.SIGINT)
        elif printed.getvalue():  # not ours to hide
            print(printed.getvalue(), end="")


if sys.platform == "linux":

    def _in_watched_thread(solve: Callable[[], object], pressed: list[object]) -> None:
        """Await the signal in the main thread, which gets it before any handler."""
        main, awaited = threading.get_ident(), {signal.SIGINT, signal.SIGURG}
        with ThreadPoolExecutor(1) as pool:
            worker = pool.submit(threading.get_ident).result()
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
            try:
                task = pool.submit(solve)
                # A signal that is otherwise ignored ends the wait.
                task.add_done_callback(
                    lambda _: signal.pthread_kill(main, signal.SIGURG)
                )
                while not task.done():
                    if pressed:
                        signal.pthread_kill(worker, signal.SIGINT)
                    heard = signal.sigtimedwait(awaited, _POLL_SECONDS)
                    if heard and heard.si_signo == signal.SIGINT:
                        pressed.append(True)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if not pressed:
            task.result()
