"""Pieces of error messages."""

from collections import Counter
from collections.abc import Iterable
from typing import Any


def listing(items: Iterable[Any], most: int = 8) -> str:
    """Quote the first few items for a message."""
    items = list(items)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def repeated(items: Iterable[Any]) -> list[Any]:
    """Return the items that occur more than once."""
    return [item for item, count in Counter(items).items() if count > 1]
