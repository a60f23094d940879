"""Migrations of ``CouplingClassifier``."""

from .state import Migration

FROM_1: dict[str, Migration] = {}
