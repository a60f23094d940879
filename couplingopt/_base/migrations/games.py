"""Migrations of the Bradley-Terry model and its results."""

from .state import Migration

FROM_1: dict[str, Migration] = {}
