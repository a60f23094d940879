"""The module that release 0.2 named in its pickles of marginal effects."""

from .._voting.margins import MarginalEffects

__all__ = ["MarginalEffects"]
