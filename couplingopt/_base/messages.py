"""Messages: names and labels as text, and warnings that point at the caller."""

import inspect
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item", bound=Hashable)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into the package, however deep this call lies."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("couplingopt."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    items = list(items)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def repeated(items: Iterable[_Item]) -> list[_Item]:
    """Return the items that occur more than once."""
    return [item for item, count in Counter(items).items() if count > 1]


def decoded(name: object) -> object:
    """Return bytes, as netCDF's padded character arrays give them, as text."""
    if isinstance(name, tuple):
        return tuple(map(decoded, name))
    if not isinstance(name, bytes):
        return name
    try:
        return name.decode().rstrip(" \0")
    except UnicodeDecodeError:
        return name.decode("latin-1").rstrip(" \0")
