"""The covariance of the estimates, for any way of fixing the scale."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np
from scipy import linalg, sparse

from .._base.arrays import Floats, Indices
from .._base.messages import listing
from .._inference.sandwich import (
    CovarianceOptions,
    MeatTerm,
    cov_option,
    independent_units,
    meat,
)
from .input import Scoresheet, holds_game, membership
from .likelihood import Evaluation, hessian, information
from .linear import identity_blocks
from .player_exog import PlayerExog

# Up to here a dense factorisation is much the quickest, and takes under 600 MB.
DENSE_PLAYERS = 6000
_DENSE_MEAT = 2000


class StandardErrors(TypedDict):
    """Standard errors of the log-strengths, the strengths and the effects.

    The effects are followed by the coefficients of any traits.
    """

    params: Floats
    strength: Floats
    effects: Floats


class Covariance:
    """The covariance of the reported parameters, held in sparse factors.

    Raises ``LinAlgError``, here or later, if the information is singular.

    Parameters
    ----------
    point : Evaluation
        The estimate.
    origin : ndarray
        Weights of the players whose mean log-strength is defined as zero.
    units : list of MeatTerm, optional
        For a sandwich, how the fixtures of ``point`` form independent units.
    """

    def __init__(
        self, point: Evaluation, origin: Floats, units: list[MeatTerm] | None
    ) -> None:
        self._strength, self._origin = np.exp(point.log_strength), origin
        self._games = games = point.games
        # A sandwich does not assume the model, so it needs the observed curvature.
        curvature = information(point) if units is None else hessian(point)
        self._system = games.system(curvature, 0.0, DENSE_PLAYERS)
        self._meat = None if units is None else _meat(point, units)
        self._is_unknown = ~self._system.is_informed

    def standard_errors(self) -> StandardErrors:
        """Return the errors, without a matrix of players by players."""
        games, n_players = self._games, self._games.n_players
        if self._meat is None:
            variance = self._system.inverse_diagonal()[:n_players]
        else:
            variance = np.empty(n_players)
            for at, columns in identity_blocks(games.n_params, n_players, 32):
                solved = self._system.solve(columns)
                variance[at] = np.einsum("ij,ij->j", solved, self._meat(solved))
        variance[self._is_unknown[:n_players]] = np.nan

        def relative_to(weights: Floats) -> Floats:
            padded = np.pad(weights, (0, games.n_params - n_players))
            shared = self._grounded(padded[:, None])[:n_players, 0]
            centred = variance - 2 * shared + weights @ shared
            return _root(np.where(weights == 1, 0.0, centred), variance)

        traits = games.traits
        mixing = linalg.block_diag(traits.mixing @ traits.coordinates, games.mixing)
        mixing = np.roll(mixing, -len(traits.names), axis=0)
        effects = np.einsum("ij,ji->i", mixing, self._grounded(mixing.T))
        effects[(mixing != 0) @ self._is_unknown] = np.nan
        return {
            "params": relative_to(self._origin),
            "strength": self._strength * relative_to(self._strength),
            "effects": _root(effects, effects) / np.r_[games.scales, traits.scales],
        }

    def of(self, contrasts: Floats) -> Floats:
        """Return the covariance of ``contrasts @ params``."""
        columns = self._for_solvers(contrasts.T)
        covariance = columns.T @ self._grounded(columns)
        covariance[columns[self._is_unknown].any(axis=0)] = np.nan
        return covariance

    def matrix(self, size: int) -> Floats:
        """Return the covariance of the first ``size`` parameters."""
        games, n_players = self._games, self._games.n_players
        if n_players > (most := 15_000):
            raise ValueError(
                f"The covariance matrix is limited to {most:,} "
                f"players, and {n_players:,} would take {8e-9 * n_players**2:.1f} GB. "
                "`bse`, `conf_int()` and `leaderboard()` have no limit."
            )
        covariance, unmix = np.empty((size, size)), self._unmix()
        for at, columns in identity_blocks(games.n_params, size, 128):
            block = self._grounded(self._for_solvers(columns))
            players, effects = np.split(block, [n_players])
            block = np.r_[players - self._origin @ players, unmix @ effects]
            covariance[at] = block[:size].T
        is_unknown = self._is_unknown[:size]
        covariance[is_unknown] = covariance[:, is_unknown] = np.nan
        return covariance

    def _unmix(self) -> Floats:
        return self._games.mixing / self._games.scales[:, None]

    def _for_solvers(self, columns: Floats) -> Floats:
        """Rewrite functions of the reported parameters in the solvers' ones."""
        players, effects = np.split(columns, [self._games.n_players])
        centred = players - np.outer(self._origin, players.sum(axis=0))
        return np.r_[centred, self._unmix().T @ effects]

    def _grounded(self, columns: Floats) -> Floats:
        """Multiply by the covariance that holds one player at zero."""
        solved = self._system.solve(columns)
        return solved if self._meat is None else self._system.solve(self._meat(solved))


def thinly_measured(
    rows: Scoresheet, traits: PlayerExog | None, options: CovarianceOptions
) -> str | None:
    """Return a warning that names whatever appears in only a few units.

    Its own scores sum to zero, however many units the others have: a player with one
    row would seem to be known almost exactly.
    """
    teams, names, fewest = membership(rows), list[object](rows["players"]), 10
    if traits is not None:  # a trait is measured by those who differ from most
        values, names = traits["values"][: len(names)], [*traits["names"]]
        teams = teams @ sparse.csr_array(values != np.median(values, axis=0))
    effects = np.c_[rows["ground"] != 0, rows["exog"] != 0]
    appears = [teams[rows["a"]] + teams[rows["b"]], sparse.csr_array(effects)]
    played = holds_game(rows)
    is_thin = np.zeros(teams.shape[1] + effects.shape[1], bool)
    for _, totals in independent_units(options, played, 0)[:2]:
        count = np.concatenate([_column_counts(totals @ part) for part in appears])
        is_thin |= (count > 0) & (count < fewest)
    if not is_thin.any():
        return None
    names += ["home", *rows["exog_names"]]
    thin = listing(names[at] for at in np.flatnonzero(is_thin))
    return (
        f"Too few {'rows' if options['groups'] is None else 'clusters'} (under "
        f"{fewest} each) involve {thin}, so with "
        f"{cov_option(options['cov_type'])} their standard errors are likely to be "
        f"too small. Add games, or use {cov_option('nonrobust')}."
    )


def _column_counts(matrix: sparse.csr_array) -> Indices:
    return np.bincount(matrix.indices[matrix.data != 0], minlength=matrix.shape[1])


def _root(variance: Floats, scale: Floats) -> Floats:
    """Take square roots; two-way clusters can give a variance truly below zero."""
    is_negative = variance < -1e-9 * np.abs(scale)
    return np.sqrt(np.where(is_negative, np.nan, np.maximum(variance, 0)))


def _meat(point: Evaluation, units: list[MeatTerm]) -> Callable[[Floats], Floats]:
    """Return multiplication by the covariance of the objective's gradient.

    The pseudocount adds its curvature, as real games would. Without that, a player
    whom it alone restrains would seem to be known exactly.
    """
    games, scores = point.games, _scores(point)
    if games.n_params <= _DENSE_MEAT:
        dense, terms = meat(units, scores), []
    else:
        dense, terms = None, [(factor, totals @ scores) for factor, totals in units]
    prior, strength = point.prior_wins[:, None], np.exp(point.log_strength)

    def multiply(columns: Floats) -> Floats:
        product = np.zeros_like(columns) if dense is None else dense @ columns
        for factor, by_unit in terms:
            product += factor * (by_unit.T @ (by_unit @ columns))
        players = columns[: games.n_players]
        product[: games.n_players] += prior * (players - strength @ players)
        return product

    return multiply


def _scores(point: Evaluation) -> sparse.csr_array:
    """Return each fixture's part of the gradient."""
    games = point.games
    plain = sparse.csr_array(
        point.likelihood.jacobian(point.share)[:, : games.n_players]
    )
    dense = point.shortfall[:, None] * games.design
    if games.draws is not None:
        dense = np.c_[dense, point.draw_shortfall]
    plain = sparse.diags_array(point.shortfall, format="csr") @ plain
    return sparse.hstack([plain, sparse.csr_array(dense)], format="csr")
