"""Variances from the Fisher information, for any way of fixing the scale."""

import warnings

import numpy as np

from ..exceptions import IdentificationWarning
from .likelihood import Point
from .linear import GroundedSystem

# Up to here a dense factorisation is much the quickest, and takes under 600 MB.
_DENSE_PLAYERS = 6000
_MOST_PLAYERS_IN_MATRIX = 15_000
_SINGULAR = (
    "There are no standard errors: the information matrix is singular to working "
    "precision. Set a pseudocount, or raise it."
)


def standard_errors(point: Point, origin: np.ndarray) -> dict[str, np.ndarray]:
    """Return the errors of the ``params``, ``strength`` and ``home`` advantage.

    ``origin`` weights the players whose mean log-strength is defined as zero.
    """
    n_players = point.games.n_players
    try:
        system = _system(point)
        variance = system.inverse_diagonal()
    except np.linalg.LinAlgError:
        warnings.warn(_SINGULAR, IdentificationWarning, stacklevel=5)
        unknown = np.full(n_players, np.nan)
        return {"params": unknown, "strength": unknown, "home": unknown[0]}
    variance[~system.is_informed] = np.nan

    def relative_to(weights: np.ndarray) -> np.ndarray:
        shared = system.solve(weights)
        centred = variance[:n_players] - 2 * shared + weights @ shared
        return np.sqrt(np.where(weights == 1, 0.0, np.maximum(centred, 0)))

    strength = np.exp(point.log_strength)
    return {
        "params": relative_to(origin),
        "strength": strength * relative_to(strength),
        "home": np.sqrt(variance[n_players]),
    }


def covariance_matrix(point: Point, origin: np.ndarray) -> np.ndarray:
    """Return the covariance of the log-strengths, with ``origin`` as above."""
    n_players = point.games.n_players
    if n_players > _MOST_PLAYERS_IN_MATRIX:
        raise ValueError(
            f"cov_params() is limited to {_MOST_PLAYERS_IN_MATRIX:,} players, and "
            f"{n_players:,} would take {8e-9 * n_players**2:.1f} GB. `bse` and "
            "`conf_int()` have no limit."
        )
    try:
        system = _system(point)
    except np.linalg.LinAlgError:
        raise ValueError(_SINGULAR) from None
    covariance, width = np.empty((n_players, n_players)), 128
    for at in range(0, n_players, width):
        contrasts = np.eye(n_players, min(width, n_players - at), -at) - origin[:, None]
        block = system.solve(contrasts)
        covariance[at : at + width] = (block - origin @ block).T
    is_unknown = ~system.is_informed[:n_players]
    covariance[is_unknown] = covariance[:, is_unknown] = np.nan
    return covariance


def _system(point: Point) -> GroundedSystem:
    return GroundedSystem(
        point.information(),
        point.games.n_players,
        shift=0.0,
        dense_limit=_DENSE_PLAYERS,
    )
