"""The one way in which kernels are compiled."""

import inspect
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import extending

from .backend import KernelUnavailableError
from .cache import guarded, short_digest, source_digest

_Function = TypeVar("_Function", bound=Callable[..., Any])

_njit: Any = numba.njit
# The compiler calls an intrinsic with one argument more than its callers pass.
intrinsic: Callable[[Any], Any] = extending.intrinsic

# Serial and without the GIL, because numba's own thread pools survive neither a
# fork nor two Python threads. Fused multiply-add is the only fast-math licence:
# the others assume away NaN or reorder sums.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}


class _EntryPoint:
    """A kernel, compiled on first use for each combination of argument types."""

    def __init__(self, function: FunctionType) -> None:
        update_wrapper(self, function)
        self._function, self._lock = function, threading.Lock()
        self.compiled: dict[object, Callable[..., object]] = {}
        try:  # now, while the files are still those that were imported
            self._version: str | None = source_digest(Path(inspect.getfile(function)))
        except OSError:
            self._version = None

    def __call__(self, *arguments: object) -> object:
        """Run the kernel."""
        kinds = _kind(arguments)
        if kinds not in self.compiled:
            with self._lock:
                if kinds not in self.compiled:
                    self.compiled[kinds] = self._compile(arguments)
        return self.compiled[kinds](*arguments)

    def _compile(self, arguments: tuple[object, ...]) -> Callable[..., object]:
        try:
            signature = tuple(map(numba.typeof, arguments))
            if (dispatcher := self._through_cache(signature)) is None:
                dispatcher = _njit(**_OPTIONS)(self._function)
                dispatcher.compile(signature)
        except Exception as error:
            raise KernelUnavailableError(
                f"{self._function.__name__} did not compile"
            ) from error
        return cast("Callable[..., object]", dispatcher)

    def _through_cache(self, signature: tuple[object, ...]) -> Any:
        """Load or compile and save; return None if the cache stood in the way."""
        if self._version is None:
            return None
        function, dispatcher = self._function, None
        variant = short_digest(f"{signature}{sys.version}{numba.__version__}".encode())
        name = f"{Path(function.__code__.co_filename).stem}.{function.__name__}"
        # numba names its files after the function.
        function.__qualname__ = f"{function.__name__}_{self._version}_{variant}"
        with suppress(Exception):
            dispatcher = _njit(cache=True, **_OPTIONS)(function)
            with guarded(
                Path(dispatcher.stats.cache_path), name, self._version, variant
            ):
                dispatcher.compile(signature)
        # After a failed save, the compiled code is there all the same.
        return dispatcher if getattr(dispatcher, "signatures", None) else None


def _kind(value: object) -> object:
    """Tell apart the arguments that numba compiles apart, faster than it can."""
    if isinstance(value, np.ndarray):
        return (
            value.dtype,
            value.ndim,
            value.flags.forc,
            value.flags.fnc,
            value.flags.writeable,
        )
    if isinstance(value, tuple):
        return tuple(map(_kind, value))
    return type(value)


def kernel(function: _Function) -> _Function:
    """Mark an entry point, which only Python calls, with positional arguments."""
    return cast("_Function", _EntryPoint(cast("FunctionType", function)))


def helper(function: _Function) -> _Function:
    """Compile a function that only kernels call."""
    return _njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: _Function) -> _Function:
    """Compile a scalar function into its callers, so that their loops vectorise."""
    return _njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
