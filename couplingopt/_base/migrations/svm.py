"""Migrations of the support vector classifiers."""

from .state import Migration

FROM_1: dict[str, Migration] = {}
