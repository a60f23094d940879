"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba import extending

_Function = TypeVar("_Function", bound=Callable[..., Any])

_njit: Any = numba.njit
# The compiler calls an intrinsic with one argument more than its callers pass.
intrinsic: Callable[[Any], Any] = extending.intrinsic

# Serial and without the GIL, because numba's own thread pools survive neither a
# fork nor two Python threads. Fused multiply-add is the only fast-math licence:
# the others assume away NaN or reorder sums.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}


def kernel(function: _Function) -> _Function:
    """Compile an entry point on first use, cached on disk where that is possible."""
    try:
        return _njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder is writable
        return _njit(**_OPTIONS)(function)


def helper(function: _Function) -> _Function:
    """Compile a function that only kernels call."""
    return _njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: _Function) -> _Function:
    """Compile a scalar function into its callers, so that their loops vectorise."""
    return _njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
