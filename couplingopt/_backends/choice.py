"""Which back end a call runs on.

The choice rests on the size of the whole input alone, never on what has been compiled
so far, so that a script gives the same numbers every time it runs.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeVar

Backend = Literal["numpy", "numba"]

# Loading numba and a cached kernel takes some ten times as long as this.
_SMALL_SECONDS = 0.05

_Result = TypeVar("_Result")
_active: ContextVar[Backend | None] = ContextVar("backend", default=None)


def choose_backend(numpy_seconds: float) -> Backend:
    """Return the back end for work that would take NumPy about this long.

    ``numpy_seconds`` is a formula in the input's shape, never a measurement. Within
    :func:`using`, the outer call's choice stands.
    """
    if _active.get() == "numpy" or os.environ.get("NUMBA_DISABLE_JIT", "0") not in (
        "",
        "0",
    ):
        return "numpy"
    match _active.get() or os.environ.get("COUPLINGOPT_BACKEND") or "auto":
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
    """Call one of two equivalent functions. ``numba`` imports its kernel itself."""
    return numba() if backend == "numba" else numpy()
