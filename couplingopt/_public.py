"""The mark of a public class."""

from typing import TypeVar

_Class = TypeVar("_Class", bound=type)


def public(cls: _Class) -> _Class:
    """Make pickles refer to ``couplingopt.<name>``, so private modules can move."""
    cls.__module__ = "couplingopt"
    return cls
