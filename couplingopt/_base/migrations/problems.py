"""Migrations of coupling problems and rules."""

from .state import Migration

FROM_1: dict[str, Migration] = {}
