"""The types that migrations share."""

from collections.abc import Callable
from typing import Any

State = dict[str, Any]
Migration = Callable[[State], State]
