"""Which back end a call runs on.

The choice rests on the size of the whole input alone, never on what has been compiled
so far, so that a script gives the same numbers every time it runs.
"""

import os
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeVar

Backend = Literal["numpy", "numba"]

# Loading numba and a cached kernel takes some ten times as long as this.
_SMALL_SECONDS = 0.05

_Result = TypeVar("_Result")
_active: ContextVar[Backend | None] = ContextVar("backend", default=None)
_numba_failed, _reporting = threading.Event(), threading.Lock()


class KernelUnavailableError(RuntimeError):
    """A kernel could not be compiled."""


def choose_backend(numpy_seconds: float) -> Backend:
    """Return the back end for work that would take NumPy about this long.

    ``numpy_seconds`` is a formula in the input's shape, never a measurement. Within
    :func:`using`, the outer call's choice stands.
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
            return "numpy" if numpy_seconds <= _SMALL_SECONDS else "numba"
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


def run_on(
    backend: Backend, *, numpy: Callable[[], _Result], numba: Callable[[], _Result]
) -> _Result:
    """Call one of two equivalent functions. ``numba`` imports its kernel itself.

    The kernels rest on numba's internals. Once one cannot be imported or compiled,
    NumPy does all the work for the rest of the process.
    """
    if backend == "numba" and not _numba_failed.is_set():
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
            warnings.warn(
                f"The numba kernels are unavailable ({reason}). NumPy takes over, with "
                "the same answers but slower on large input. Reinstall numba, or set "
                "COUPLINGOPT_BACKEND=numpy to silence this.",
                RuntimeWarning,
                stacklevel=3,
            )
            _numba_failed.set()
