"""What pickles and result files hold, so that later releases can open them."""

from collections.abc import Callable
from enum import Enum
from typing import Any, SupportsIndex, TypeVar

from .. import restore_pickled
from .migrations import MIGRATIONS, State

# Raise this, with a migration, when a stored result changes its meaning.
FORMAT_VERSION = 1
# The layout of a pickled object's attributes. Version 1 did not record itself.
STATE_VERSION = 3
_VERSION_KEY = "_state_version"

_Class = TypeVar("_Class", bound=type)


def public(cls: _Class) -> _Class:
    """Pickle instances under the class's public name, with a versioned state.

    Private modules can then move, and :mod:`.migrations` can update old state.
    """
    for name, method in _pickling_methods(cls).items():
        setattr(cls, name, method)
    return cls


def _migrate(name: str, state: State) -> State:
    """Bring the pickled attributes of the class with that name up to date."""
    state = dict(state)
    version = state.pop(_VERSION_KEY, 1)
    if version > STATE_VERSION:
        raise ValueError(
            f"This {name} was saved by a later couplingopt, in format {version}; this "
            f"one reads up to {STATE_VERSION}. Upgrade couplingopt."
        )
    for step in range(version, STATE_VERSION):
        if migration := MIGRATIONS[step].get(name):
            state = migration(state)
    return state


def _pickling_methods(cls: Any) -> dict[str, Callable[..., Any]]:
    name = cls.__name__
    if issubclass(cls, Enum):
        return {"__reduce_ex__": lambda one, _: (restore_pickled, (name, one.value))}
    get_state, set_state = cls.__getstate__, getattr(cls, "__setstate__", None)

    def getstate(self: object) -> State:
        return {**(get_state(self) or {}), _VERSION_KEY: STATE_VERSION}

    def setstate(self: object, state: State) -> None:
        state = _migrate(name, state)
        if set_state is None:
            vars(self).update(state)
        else:
            set_state(self, state)

    def reduce(self: object, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if type(self) is not cls:  # a user's subclass has a name of its own
            return object.__reduce_ex__(self, protocol)
        return restore_pickled, (name,), self.__getstate__()

    return {"__getstate__": getstate, "__setstate__": setstate, "__reduce_ex__": reduce}
