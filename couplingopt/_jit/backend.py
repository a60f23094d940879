"""Which back end a call runs on.

A public call chooses once, from the cost of its whole input, and everything beneath it
follows. Nothing is timed, so a script gives the same numbers every time it runs.
Predictions also count what the process has done before, in an order that repeats.
"""

import math
import multiprocessing
import os
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeVar

from .._base.messages import warn

Backend = Literal["numpy", "numba"]

# Seconds of NumPy's. A call takes the kernels above the first, or above the second once
# they are loaded. Loading numba and a cached kernel takes about the third.
_SMALL_SECONDS, _TINY_SECONDS, _LOADING_SECONDS = 0.05, 0.001, 0.5

_Result = TypeVar("_Result")
_active: ContextVar[Backend | None] = ContextVar("backend", default=None)
_numba_failed, _reporting = threading.Event(), threading.Lock()
# What recurring calls have cost on NumPy; infinite once a kernel has run.
_spent = 0.0


class KernelUnavailableError(RuntimeError):
    """A kernel could not be compiled."""


def choose_backend(
    cost: float, *, border: float = _SMALL_SECONDS, recurs: bool = False
) -> Backend:
    """Return the back end for work of this cost, which :mod:`.costs` gives.

    Within :func:`using`, the outer call's choice stands. Work that ``recurs`` takes the
    kernels below the ``border`` too, once they are loaded or it has cost as much as
    loading them. The back ends must agree on it to rounding, as on a fit they do not.
    """
    outer = _active.get()
    if outer == "numpy" or os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):
        return "numpy"
    match outer or os.environ.get("COUPLINGOPT_BACKEND") or "auto":
        case "numpy":
            return "numpy"
        case "numba":
            return "numba"
        case "auto":
            if recurs and _TINY_SECONDS < cost <= border:
                _spend(cost)
                return "numba" if _spent > _LOADING_SECONDS else "numpy"
            return "numba" if cost > border else "numpy"
        case other:
            raise ValueError(
                f"COUPLINGOPT_BACKEND is {other!r}. Set it to 'numpy', 'numba' or "
                "'auto'."
            )


def _spend(seconds: float) -> None:
    global _spent
    # What a pool's threads and workers have done by now differs from run to run.
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and multiprocessing.parent_process() is None:
        _spent += seconds


@contextmanager
def using(backend: Backend) -> Iterator[None]:
    """Run everything inside, in the block runner's threads too, on one back end."""
    token = _active.set(backend)
    try:
        yield
    finally:
        _active.reset(token)


def active_backend() -> Backend:
    """Return the back end that the public call chose; outside one, that of no work."""
    return choose_backend(0.0)


def run_on(*, numpy: Callable[[], _Result], numba: Callable[[], _Result]) -> _Result:
    """Call the active back end's function. ``numba`` imports its kernel itself.

    The kernels rest on numba's internals. Once one cannot be imported or compiled,
    NumPy does all the work for the rest of the process.
    """
    if active_backend() == "numba" and not _numba_failed.is_set():
        _spend(math.inf)
        try:
            return numba()
        except Exception as error:
            if not _is_numba_failure(error):
                raise
            _give_up_numba(error)
    return numpy()


def _is_numba_failure(error: Exception) -> bool:
    # A numba that does not fit can raise anything while a module is being imported.
    return isinstance(error, ImportError | KernelUnavailableError) or any(
        frame.f_code.co_name == "<module>"
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )


def _give_up_numba(error: Exception) -> None:
    cause = error.__cause__ or error
    reason = f"{type(cause).__name__}: {cause}".strip().splitlines()[0]
    with _reporting:
        if not _numba_failed.is_set():
            warn(
                f"The numba kernels are unavailable ({reason}). NumPy takes over, with "
                "the same answers but slower on large input. Reinstall numba, or set "
                "COUPLINGOPT_BACKEND=numpy to silence this.",
                RuntimeWarning,
            )
            _numba_failed.set()
