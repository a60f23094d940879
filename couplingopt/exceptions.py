"""The warnings that couplingopt raises. Bad input raises ``ValueError``."""

__all__ = ["ConvergenceWarning", "IdentificationWarning"]


class ConvergenceWarning(UserWarning):
    """A solver stopped short of its tolerance and returned its last iterate."""


class IdentificationWarning(UserWarning):
    """The data alone do not determine part of an estimate."""
