"""Which back end a call runs on.

A public call chooses once, from the cost of its whole input, and everything beneath it
follows. Nothing is timed, so a script gives the same numbers every time it runs.
"""

import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeVar

from .._base.messages import warn

Backend = Literal["numpy", "numba"]

# Loading numba and a cached kernel takes some ten times as long as this.
_SMALL_SECONDS = 0.05

_Result = TypeVar("_Result")
_active: ContextVar[Backend | None] = ContextVar("backend", default=None)
_numba_failed, _reporting = threading.Event(), threading.Lock()


class KernelUnavailableError(RuntimeError):
    """A kernel could not be compiled."""


def choose_backend(cost: float, *, keep_loaded: bool = False) -> Backend:
    """Return the back end for work of this cost, which :mod:`.costs` gives.

    Within :func:`using`, the outer call's choice stands. With ``keep_loaded``, work of
    any cost stays on the kernels once this process has paid for loading them.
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
            is_paid = keep_loaded and f"{__package__}.compilation" in sys.modules
            return "numba" if cost > (0 if is_paid else _SMALL_SECONDS) else "numpy"
        case other:
            raise ValueError(
                f"COUPLINGOPT_BACKEND is {other!r}. Set it to 'numpy', 'numba' or "
                "'auto'."
            )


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
