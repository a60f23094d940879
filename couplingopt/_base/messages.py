"""Messages: names and options as text, and warnings that point at the caller."""

import inspect
import shlex
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from contextvars import ContextVar
from typing import TypeVar

_Item = TypeVar("_Item", bound=Hashable)

# While a command runs, the options for which it has a flag.
command_options: ContextVar[Collection[str]] = ContextVar("command_options", default=())


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into the package, however deep this call lies."""
    frame, level = inspect.currentframe(), 1
    inside = "couplingopt.", "functools"  # which runs the cached properties
    while frame and frame.f_globals.get("__name__", "").startswith(inside):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def option(name: str, value: object = ..., *, bare: bool = False) -> str:
    """Spell an option as its user would type it: ``tol=0.1``, or ``--tol 0.1``.

    Without a value that is ``tol=``, or ``tol`` if ``bare``; or ``--tol``.
    """
    if name not in command_options.get():
        if value is ...:
            return name if bare else f"{name}="
        return f"{name}={value!r}"
    flag = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
    if value is ... or isinstance(value, bool):
        return flag
    if isinstance(value, dict):
        value = ",".join(f"{key}={meaning}" for key, meaning in value.items())
    elif isinstance(value, list):
        value = ",".join(map(str, value))
    text = shlex.quote("none" if value is None else str(value))
    return f"{flag}{'=' if text.startswith('-') else ' '}{text}"


def worded(*, python: str, command: str) -> str:
    """Pick the words for advice that differs by more than an `option`'s spelling."""
    return command if command_options.get() else python


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    items = list(items)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def repeated(items: Iterable[_Item]) -> list[_Item]:
    """Return the items that occur more than once."""
    return [item for item, count in Counter(items).items() if count > 1]
