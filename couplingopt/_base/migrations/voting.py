"""Migrations of the voting and joint learners."""

from .state import Migration

FROM_1: dict[str, Migration] = {}
